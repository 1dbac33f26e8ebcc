// go:build linux && amd64

// Registration of device images, and the device count that follows from it.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "_cgo_export.h"
#include "libomp.h"

// Kernels ask for the count too, so it is kept where no call into Go is needed.
atomic_int ferry_device_count;
atomic_bool ferry_exit_unwatched;
static atomic_bool exiting, reports_exit;

static bool has_tool;

static int start_tool(void *lookup, int initial_device, void *data) {
  has_tool = true;
  ferryStartTool((uintptr_t)lookup);
  return 1;
}

static void stop_tool(void *data) {
  if (!ferry_forked) ferry_enter(), ferryStopTool();
}

static void start(void) {
  static struct {
    int (*start)(void *, int, void *);
    void (*stop)(void *);
    uint64_t data;
  } tool = {start_tool, stop_tool, 0};
  ferry_enter();
  bool is_polled = ferry_start_libomp(&tool);  // calls start_tool now, if a tool is loaded
  // A tool expects libomp's own tasks, and a cancelled task would never tell ferry that it has ended.
  if (is_polled && !has_tool && !omp_get_cancellation() && ferryTakesOverNowait()) ferry_take_over_nowait();
}

void __tgt_rtl_init(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!ferry_forked) pthread_once(&once, start);
}

// Registration and unregistration bound the runtime's life, so nothing is left to end.
void __tgt_rtl_deinit(void) {}

void __tgt_register_lib(void *descriptor) {
  if (ferry_forked) return;
  __tgt_rtl_init();
  ferry_enter();
  bool has_cuda_language = ferry_rebind_imports(descriptor);
  ferry_check(ferryRegister((uintptr_t)descriptor, has_cuda_language, __kmpc_get_target_offload()));
  ferry_device_count = (int)ferryDeviceCount();
  reports_exit = ferryWatchesExit();
  ferry_exit_unwatched = true;
}

static void note_exit(void) { exiting = true; }

// The caller of __tgt_register_lib goes on to queue the unregistration with atexit.
// A handler that the next directive queues runs before that, but not at dlclose.
void ferry_watch_exit(void) {
  if (atomic_exchange(&ferry_exit_unwatched, false) && atexit(note_exit)) ferry_die("out of host memory");
}

// At exit the images stay: other threads may be running them, and this one may be
// in a signal handler that has interrupted Go.
void __tgt_unregister_lib(void *descriptor) {
  if (ferry_forked || (exiting && !reports_exit)) return;
  ferry_enter();
  ferryUnregister((uintptr_t)descriptor, exiting);
}

// glibc has no call that takes the loader's lock, but dlsym holds it while it runs
// the resolver of an indirect function.
static _Thread_local uintptr_t locked_work;

static void (*run_locked_work(void))(void) {
  uintptr_t work = locked_work;
  locked_work = 0;
  if (work) ferryLocked(work);
  return __tgt_rtl_deinit;
}

void __tgt_ferry_loader_lock(void) __attribute__((ifunc("run_locked_work")));

void ferry_with_loader_lock(uintptr_t handle) {
  locked_work = handle;
  if (!dlsym(RTLD_DEFAULT, "__tgt_ferry_loader_lock")) ferry_die("the dynamic loader cannot find ferry's own symbols");
}

int __tgt_get_num_devices(void) {
  if (!ferry_is_seen_by_libomp) ferry_is_seen_by_libomp = true;
  return ferry_device_count;
}

int omp_get_num_devices(void) { return ferry_device_count; }
int omp_get_initial_device(void) { return ferry_device_count; }
int omp_get_device_num(void) { return ferry_device_count; }
