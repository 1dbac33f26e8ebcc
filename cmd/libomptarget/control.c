// go:build linux && amd64

// The entry points that steer or describe the runtime.
#include <stdio.h>

#include "_cgo_export.h"
#include "libomp.h"

void __tgt_set_info_flag(uint32_t flags) {
  ferry_enter();
  ferrySetInfo(flags);
}

int __tgt_print_device_info(int64_t device) {
  ferry_enter();
  (void)fflush(stdout);
  return ferry_check(ferryPrintDevice(device)) == FERRY_OK;
}

void ompx_dump_mapping_tables(void) {
  ferry_enter();
  ferryDumpTables();
}

void __tgt_init_all_rtls(void) {
  ferry_enter();
  ferry_check(ferryStartDevices());
}

size_t omp_get_gprivate_limit(int device, int access_group) {
  enum { CONTENTION_GROUP = 0 };  // no other group has such memory
  GoUint64 bytes = 0;
  ferry_enter();
  if (access_group == CONTENTION_GROUP) ferry_check(ferryTeamMemoryLimit(device, &bytes));
  return bytes;
}

// libomp calls this for omp_pause_resource with any number but the host's. Host devices share their workers.
int tgt_pause_resource(int kind, int device) {
  enum { SOFT = 1, HARD = 2, ALL_DEVICES = -11 };
  if (ferry_forked) return 0;
  if (kind != SOFT && kind != HARD) return 1;
  // A program pauses before it forks, so this must not be what starts Go.
  if (!ferry_has_registered && (device == ALL_DEVICES || (device >= 0 && device < ferry_count_devices()))) return 0;
  ferry_enter();
  int status = ferryPause(device);
  if (status == FERRY_FALL_BACK) return __kmpc_pause_resource(kind);
  if (status == FERRY_OK) ferry_dismiss_workers();
  return status != FERRY_OK;
}

enum { INVALID_DEVICE = -2 };

const char *omp_get_uid_from_device(int device) {
  ferry_enter();
  return ferryDeviceUID(device);
}

int omp_get_device_from_uid(const char *uid) {
  ferry_enter();
  return uid ? (int)ferryDeviceWithUID((char *)uid, INVALID_DEVICE) : INVALID_DEVICE;
}

IN_LIBOMP_TOO(omp_get_uid_from_device);
IN_LIBOMP_TOO(omp_get_device_from_uid);

// LLVM 19's plugins connect to their libomptarget with this. ferry has none, and reports to tools itself.
void ompt_libomptarget_connect(void *result) {}
