// go:build linux && amd64

// Registration of device images, and the device count that follows from it.
#include <stdatomic.h>

#include "_cgo_export.h"
#include "libomp.h"

// Kernels ask for this too, so it is kept where no call into Go is needed.
static atomic_int device_count;

void __tgt_register_lib(void *descriptor) {
  ferry_enter();
  ferry_check(ferryRegister((uintptr_t)descriptor, __kmpc_get_target_offload()));
  device_count = (int)ferryDeviceCount();
}

void __tgt_unregister_lib(void *descriptor) {
  ferry_enter();
  ferryUnregister((uintptr_t)descriptor);
}

int __tgt_get_num_devices(void) { return device_count; }
int omp_get_num_devices(void) { return device_count; }
int omp_get_initial_device(void) { return device_count; }
int omp_get_device_num(void) { return device_count; }
