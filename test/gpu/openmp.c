// Launch rate and bandwidth through an OpenMP runtime.
#include <dlfcn.h>

#include "measure.h"

// LLVM makes a thread that waits for the GPU sleep, and ferry lets it spin. With SPIN set, both spin.
static void start(void) {
  enum { SCHEDULE_SPIN = 1 };
  if (!getenv("SPIN")) return;
#pragma omp target  // the runtime chooses as it makes the context
  {}
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  int device, (*get)(int *, int) = dlsym(driver, "cuDeviceGet");
  int (*set_flags)(int, unsigned) = dlsym(driver, "cuDevicePrimaryCtxSetFlags_v2");
  check(!get(&device, 0) && !set_flags(device, SCHEDULE_SPIN), "setting the context's flags");
}

static void launches(long *words) {
#pragma omp target data map(words[0 : WORDS])
  while (step()) {
#pragma omp target map(words[0 : WORDS])
    words[0]++;
  }
}

static void bandwidth(char *bytes) {
#pragma omp target data map(alloc : bytes[0 : BULK])
  while (step()) {
#pragma omp target update to(bytes[0 : BULK])
    bytes[0] = bytes[BULK - 1] = 0;
#pragma omp target update from(bytes[0 : BULK])
  }
}
