// One thread reads an old value, and another exits as soon as that has opened the pages.
#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { N = 4096 };
static atomic_int arrived;

int main(void) {
  double *a = calloc(N, sizeof *a);
#pragma omp target enter data map(to : a[0 : N])
#pragma omp target
  for (int i = 0; i < N; i++) a[i] = 1;
#pragma omp parallel num_threads(2)
  {
    int thread = omp_get_thread_num();
    for (arrived++; arrived < 2;) continue;
    for (double began = omp_get_wtime(); thread == 0 && omp_get_wtime() < began + 60e-6;) continue;
    if (((volatile double *)a)[thread * N / 2] == 0 && thread == 0) exit(3);
  }
}
