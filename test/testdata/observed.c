// One region, an update, and the memory routines, for observers to report.
#include <omp.h>

int main(void) {
  int a[4] = {1}, b[2] = {2}, *absent = a + 100;
#pragma omp target enter data map(to: b)
#pragma omp target teams num_teams(2) map(tofrom: a) map(to: b)
  if (omp_get_team_num() == 0) a[0] += b[0] + !absent;
#pragma omp target update from(b) nowait
#pragma omp taskwait
  void *block = omp_target_alloc(4, 1);
  omp_target_memcpy(block, a, 4, 0, 0, 1, omp_get_initial_device());
  omp_target_free(block, 1);
  return a[0] != 3;
}
