// usage: opened_later LIBRARY...
// Opens each library after its first region, and says whether that library's variable is on the device.
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>

#ifdef LIB
int variable;
#pragma omp declare target enter(variable)
#else
int main(int argc, char **argv) {
  printf("present:");
  for (int i = 1; i < argc; i++) {
#pragma omp target map(argc)
    argc += 0;
    void *library = dlopen(argv[i], RTLD_NOW);
    if (!library) return 1;
    printf(" %d", omp_target_is_present(dlsym(library, "variable"), 0));
  }
  printf("\n");
}
#endif
