// usage: two_loaders LIBRARY
// The program's image is plain, and the library's is built to need LLVM. Their kernels share mapped data on the second GPU.
#include <dlfcn.h>
#include <omp.h>

#ifdef LIB
#include "call_host.h"

long factor = 2;
#pragma omp declare target enter(factor)

void scale(long *data) {
  long offset = 1;
  factor = 3;
#pragma omp target update to(factor) device(1)
#pragma omp target device(1) map(data[0:1]) map(to: offset)
  CALL_HOST(), data[0] = data[0] * factor + offset;
#pragma omp target device(1) map(data[0:1]) nowait
  data[0] *= factor;
#pragma omp taskwait
}
#endif

#ifdef PROGRAM
int main(int argc, char **argv) {
  long data[1] = {1};
#pragma omp target data device(1) map(data)
  {
#pragma omp target device(1)
    data[0]++;
    ((void (*)(long *))dlsym(dlopen(argv[1], RTLD_NOW), "scale"))(data);
#pragma omp target device(1)
    data[0]++;
  }
  return data[0] != 22 || omp_get_num_devices() != 2;
}
#endif
