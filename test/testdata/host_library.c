// A kernel calls a library that has OpenMP and no device code. It is built with LIB and without offloading, and then as the program.
#include <omp.h>

#pragma omp begin declare target
void count_thread(int *counts);
#pragma omp end declare target

#ifdef LIB
void count_thread(int *counts) { counts[omp_get_thread_num()] += omp_get_level(); }
#else
static int is_wrong(void) {
  int counts[3] = {0};
#pragma omp target parallel num_threads(3)
  count_thread(counts);
  return counts[0] != 1 || counts[1] != 1 || counts[2] != 1;
}

int main(void) {
  int faults = is_wrong();
#pragma omp parallel num_threads(2) reduction(+ : faults)
  faults += is_wrong();
  return faults;
}
#endif
