// Rule: a team gets dynamic memory that fits in 48 KiB alone, but not beside the kernel's static memory.
// flags: -fopenmp-extensions
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

int main(void) {
  long sum = 0;
#pragma omp target teams distribute parallel for reduction(+: sum) ompx_dyn_cgroup_mem(48 * 1024 - 8)
  for (long i = 0; i < 1000; i++) sum += i;
  CHECK(sum == 499500, "wrong sum");
  return 0;
}
