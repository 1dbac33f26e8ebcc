// Each case makes one mistake, which errors_test.go expects to be explained.
#include <omp.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
  static int grid[32];
  int *p = grid;
  long length = argc + (1L << 58) - 2;
  if (!strcmp(argv[1], "extension")) {
#pragma omp target enter data map(to : grid[0 : 16])
#pragma omp target map(tofrom : grid[8 : 16])
    grid[8] = 1;
  } else if (!strcmp(argv[1], "motion")) {
#pragma omp target update to(present : grid)
  } else if (!strcmp(argv[1], "huge")) {
#pragma omp target enter data map(alloc : p[0 : 1L << 46])
  } else if (!strcmp(argv[1], "invalid")) {
#pragma omp target enter data map(to : p[0 : length])
  } else if (!strcmp(argv[1], "deferred")) {
#pragma omp target update to(present : p[0 : 1 << 20]) nowait
#pragma omp taskwait
  } else if (!strcmp(argv[1], "double-free")) {
    void *block = omp_target_alloc(8, 0);
    omp_target_free(block, 0);
    omp_target_free(block, 0);
  } else {
    int on_host = 0;
#pragma omp target map(from : on_host)
    on_host = omp_is_initial_device();
    printf("devices %d, on host %d\n", omp_get_num_devices(), on_host);
  }
  return 0;
}
