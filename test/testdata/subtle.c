// usage: subtle legal|underrun|read-past|use-after-free|copy-after-free|abort
// The legal case does all that looks like a mistake and is none.
#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum { N = 1500 };

static int legal(void) {
  static int a[N], scratch[N], unused[N];
  int sum = 0, other, *only_compared = &other, *kept = NULL;
#pragma omp target data map(to : a, unused) map(alloc : scratch)
  for (int round = 1; round <= 3; round++) {
    for (int i = 0; i < N; i++) a[i] = unused[i] = round;
#pragma omp target update to(a[0 : 101])  // and the kernel reads no more than this
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) scratch[i] = a[i % 101];
#pragma omp target map(tofrom : sum, kept) map(to : unused)
    {
      for (int i = 0; i < N; i++) sum += scratch[i];
      for (int i = 200; i < 300; i++) a[i] = 0;  // as it was, while the host's has changed
      for (int i = 200; i < 300; i++) sum += ((volatile int *)a)[i];
      kept = only_compared;
    }
  }
  return sum != 6 * N || kept != &other;
}

int main(int argc, char **argv) {
  long *p = calloc(N, sizeof *p), *block = omp_target_alloc(64, 0), sum = 0, zero = argc - 2;
  omp_target_free(block, 0);
  if (!strcmp(argv[1], "legal")) return legal();
  if (!strcmp(argv[1], "underrun")) {
#pragma omp target map(p[1 : 10])
    p[zero] = 1;
  } else if (!strcmp(argv[1], "read-past")) {
#pragma omp target map(p[0 : 10]) map(sum)
    sum = p[zero + 900];
  } else if (!strcmp(argv[1], "use-after-free")) {
#pragma omp target is_device_ptr(block)
    *block = 1;
  } else if (!strcmp(argv[1], "copy-after-free")) {
    omp_target_memcpy(block, p, 64, 0, 0, 0, omp_get_initial_device());
  } else {
#pragma omp target update to(p[0 : 1])
    abort();
  }
  return 0;
}
