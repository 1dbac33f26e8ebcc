// Rule: num_teams, thread_limit and num_threads give the sizes that they name, and the queries agree.
// llvm22: fails
#include <pthread.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

int main(void) {
  for (int teams = 1; teams <= 300; teams = 2 * teams + 1) {
    int runs[300] = {0}, faults = 0;
#pragma omp target teams num_teams(teams) thread_limit(3) reduction(+ : faults)
#pragma omp parallel num_threads(5) reduction(+ : faults)
    {
#pragma omp atomic
      runs[omp_get_team_num()]++;
      faults += omp_get_num_teams() != teams || omp_get_num_threads() != 3 || omp_get_thread_limit() != 3;
    }
    CHECK(!faults, "a query disagrees with the clauses");
    for (int i = 0; i < 300; i++) CHECK(runs[i] == (i < teams ? 3 : 0), "a team has the wrong number of threads");
  }

  for (int round = 0; round < 50; round++) {
    pthread_t threads[6];
#pragma omp target parallel num_threads(6) map(threads)
    threads[omp_get_thread_num()] = pthread_self();
    for (int i = 0; i < 36; i++) CHECK((threads[i / 6] == threads[i % 6]) == (i / 6 == i % 6), "two threads of a team are one");
  }

  int limited = 0, nested = 0, usual = 0, most = 0, serial = 0;
#pragma omp target thread_limit(2) map(limited)
  {
    omp_set_num_threads(4);
#pragma omp parallel reduction(+ : limited)
    limited++;
  }
  CHECK(limited == 2, "thread_limit on target was ignored");
#pragma omp target map(nested, usual, most, serial)
  {
    most = omp_get_max_threads();
#pragma omp parallel reduction(+ : usual)
#pragma omp parallel num_threads(2) reduction(+ : usual)
    usual++;
#pragma omp parallel if (most < 0) num_threads(3)
    serial = omp_get_num_threads() + omp_get_level() + omp_in_parallel();
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2) reduction(+ : nested)
#pragma omp parallel num_threads(3) reduction(+ : nested)
    nested += omp_get_active_level() == 2 && omp_get_team_size(1) == 2 && omp_get_team_size(3) == -1 &&
              omp_get_ancestor_thread_num(2) == omp_get_thread_num();
  }
  CHECK(usual == (most > 1 ? most : 2) && most == omp_get_num_procs(), "a region without a clause does not have a thread for each core");
  CHECK(serial == 2 && nested == 6, "nested regions have the wrong sizes");
  return 0;
}
