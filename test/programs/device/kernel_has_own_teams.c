// Rule: a kernel met in a host team forks a team of its own, counts levels from zero,
// and changes none of the host's settings.
// llvm22: fails
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

int main(void) {
  omp_set_num_threads(3);
#pragma omp target
  omp_set_num_threads(5);
  CHECK(omp_get_max_threads() == 3, "a kernel changed the host's number of threads");

#pragma omp parallel num_threads(2)
  {
    int outside = -1, good = 0, me = omp_get_thread_num();
#pragma omp target device(me + 1) map(tofrom: outside, good)
    {
      outside = omp_in_parallel() + omp_get_active_level() + omp_get_num_threads();
#pragma omp barrier
#pragma omp parallel num_threads(3) reduction(+: good)
      good = omp_get_level() == 1 && omp_get_active_level() == 1 && omp_get_team_size(1) == 3 &&
             omp_get_team_size(0) == 1 && omp_get_ancestor_thread_num(0) == 0 &&
             omp_get_ancestor_thread_num(1) == omp_get_thread_num() && omp_get_device_num() == me + 1;
    }
    CHECK(outside == 1 && good == 3, "the kernel sees the host's team");
    CHECK(omp_get_thread_num() == me && omp_get_level() == 1 && omp_get_default_device() == 0, "the host's state changed");
  }

  int sum = 0;
#pragma omp target teams distribute parallel for nowait reduction(+: sum) map(tofrom: sum)
  for (int i = 1; i <= 1000; i++) sum += i * (omp_get_level() == 1);
#pragma omp taskwait
  CHECK(sum == 500500, "a deferred kernel sees the team of libomp's helpers");
  return 0;
}
