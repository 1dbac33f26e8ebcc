// A program with no device code opens a library that defers regions. With a second argument it has started libomp before.
#include <dlfcn.h>
#include <omp.h>
#include <unistd.h>

#ifdef LIB
int count(void) {
  int total = 0;
  for (int i = 0; i < 10; i++) {
#pragma omp target nowait depend(inout : total) map(total)
    usleep(1000), total += !omp_is_initial_device();
  }
#pragma omp taskwait
  return total;
}
#else
int main(int argc, char **argv) {
  if (argc > 2) {
#pragma omp parallel
    usleep(1);
  }
  void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
  return !library || ((int (*)(void))dlsym(library, "count"))() != 10;
}
#endif
