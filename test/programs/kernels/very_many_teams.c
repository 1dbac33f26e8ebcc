// Rule: each of very many teams runs once, and a team may wait for an earlier one, as scans for GPUs do.
// llvm22: fails
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

enum { MOST = 100003, THREADS = 6 };
static int runs[MOST], prefix[MOST];

int main(void) {
  for (int teams = MOST; teams > 16; teams /= 3) {
#pragma omp target teams num_teams(teams) map(runs)
#pragma omp parallel num_threads(THREADS)
#pragma omp atomic
    runs[omp_get_team_num()]++;
    for (int i = 0; i < MOST; runs[i++] = 0) CHECK(runs[i] == (i < teams ? THREADS : 0), "a team has not run once");

    long sum = 0;
#pragma omp target teams num_teams(teams) reduction(+ : sum)
    sum += omp_get_team_num();
    CHECK(sum == (long)teams * (teams - 1) / 2, "a reduction has lost a team");
  }

  enum { SCANNED = 3000 };
#pragma omp target teams num_teams(SCANNED) map(prefix)
#pragma omp parallel num_threads(1)
  {
    int team = omp_get_team_num(), before = 0;
    while (team > 0 && !before) {
#pragma omp atomic read
      before = prefix[team - 1];
    }
#pragma omp atomic write
    prefix[team] = before + 1;
  }
  CHECK(prefix[SCANNED - 1] == SCANNED, "a team has not seen the one before");
  return 0;
}
