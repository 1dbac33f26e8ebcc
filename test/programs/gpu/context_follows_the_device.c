// Rule: a thread is left with the context of the GPU that it last used, where it may go on to call cuBLAS.
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

static void *current(void) {
  void *context = NULL;
  ((int (*)(void **))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetCurrent"))(&context);
  return context;
}

int main(void) {
  int count = omp_get_num_devices(), x = 0;
  void *contexts[count];
  for (int round = 0; round < 2; round++)
    for (int device = 0; device < count; device++) {
#pragma omp target device(device) map(x)
      x++;
      if (round == 0) contexts[device] = current();
      CHECK(current() && current() == contexts[device], "a region left another context");
      CHECK(device == 0 || contexts[device] != contexts[device - 1], "two GPUs left one context");
    }
  for (int device = 0; device < 2 * count; device++) {
    void *block = omp_target_alloc(1 << 16, device % count);
    CHECK(current() == contexts[device % count], "an allocation left another context");
    omp_target_free(block, device % count);
  }
  return 0;
}
