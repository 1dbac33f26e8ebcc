// Rule: a device takes NAME_DEV_n before NAME_DEV, that before NAME_ALL, and that before NAME. The host takes NAME before NAME_ALL.
// env: OMP_NUM_THREADS=5
// env: OMP_NUM_THREADS_ALL=6
// env: OMP_NUM_THREADS_DEV_1=3,2
// env: OMP_NUM_TEAMS_ALL=4
// env: OMP_NUM_TEAMS_DEV=2
// env: OMP_THREAD_LIMIT_DEV_2=4
// env: OMP_TEAMS_THREAD_LIMIT_DEV_2=many
// env: OMP_STACKSIZE_DEV=40M
// env: FERRY_HOST_DEVICES=3
// expect-stderr: OMP_TEAMS_THREAD_LIMIT_DEV_2="many" is ignored
// llvm22: fails
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

int main(void) {
  CHECK(omp_get_num_devices() == 3, "FERRY_HOST_DEVICES was ignored");
  CHECK(omp_get_max_threads() == 5 && omp_get_max_teams() == 4, "the host has the wrong values");
  CHECK(!getenv("OMP_NUM_TEAMS"), "the environment has changed");
  for (int device = 0; device < 3; device++) {
    int teams = 0, threads = 0;
#pragma omp target teams device(device) reduction(+ : teams)
    teams++;
#pragma omp target device(device) map(threads)
    {
      threads = 0;
#pragma omp parallel reduction(+ : threads)
#pragma omp parallel reduction(+ : threads)
      threads += omp_get_num_threads() == (device == 1 ? 2 : 1);
    }
    CHECK(teams == 2 && threads == (device == 2 ? 4 : 6), "a device has the wrong values");
  }

  for (int round = 0; round < 3; round++) {
#pragma omp target parallel num_threads(2) nowait
    {
      volatile char frame[32 << 20];
      for (long i = sizeof frame - 1; i >= 0; i -= 4096) frame[i] = 1;
    }
#pragma omp taskwait
  }
  return 0;
}
