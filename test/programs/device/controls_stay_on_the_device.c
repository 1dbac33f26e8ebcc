// Rule: what a kernel sets stays on the device, whatever the host's team, and its
// leagues may alternate with the host's.
// llvm22: fails
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static void set_controls(void) {
  omp_set_num_threads(5);
  omp_set_default_device(2);
#pragma omp target device(0)
  omp_set_num_threads(3);
  if (omp_get_max_threads() != 5 || omp_get_default_device() != 2) fputs("FAIL: a control changed\n", stderr), _Exit(1);
}

int main(void) {
  for (int round = 0; round < 4; round++) {
    int teams = 0;
#pragma omp target teams num_teams(1 + round % 2) if (target: round % 2) map(teams)
    if (omp_get_team_num() == 0) teams = omp_get_num_teams();
    if (teams != 1 + round % 2 && omp_get_num_procs() > 1) return fputs("FAIL: wrong league\n", stderr), 1;
  }
  set_controls();
  for (int threads = 1; threads <= 2; threads++) {
#pragma omp parallel num_threads(threads)
    set_controls();
  }
  return 0;
}
