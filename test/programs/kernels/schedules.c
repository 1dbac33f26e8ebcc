// Rule: every schedule runs each iteration once, and gives lastprivate the last, for any team and any bounds.
// llvm22: fails
// env: OMP_SCHEDULE_DEV=Dynamic, 3
#include <limits.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
enum { MOST = 101 };

#define LOOP(TYPE, FIRST, STEP, ...)                                                               \
  for (int n = 0; n <= MOST; n += 1 + n) {                                                         \
    int runs[MOST] = {0};                                                                          \
    TYPE last = 0;                                                                                 \
    PRAGMA(omp target __VA_ARGS__ lastprivate(last) map(runs, last))                               \
    for (TYPE i = FIRST; i < FIRST + (TYPE)(n * STEP); i += STEP) {                                \
      PRAGMA(omp atomic) runs[(i - FIRST) / STEP]++;                                               \
      last = i;                                                                                    \
    }                                                                                              \
    for (int i = 0; i < MOST; i++) CHECK(runs[i] == (i < n), #__VA_ARGS__);                        \
    CHECK(n == 0 || last == FIRST + (TYPE)((n - 1) * STEP), "lastprivate of " #__VA_ARGS__);       \
  }

#define LOOPS(...)                 \
  LOOP(int, -7, 3, __VA_ARGS__)    \
  LOOP(unsigned long, (1UL << 63), 1, __VA_ARGS__)

int main(void) {
  for (int size = 1; size <= 5; size += 2) {
    LOOPS(parallel for num_threads(size))
    LOOPS(parallel for num_threads(size) schedule(static, 4))
    LOOPS(parallel for simd num_threads(size) schedule(simd : static, 4))
    LOOPS(parallel for num_threads(size) schedule(dynamic))
    LOOPS(parallel for num_threads(size) schedule(guided, 2))
    LOOPS(parallel for num_threads(size) schedule(runtime))
    LOOPS(parallel for num_threads(size) schedule(auto))
    LOOPS(teams distribute num_teams(size) dist_schedule(static, 2))
    LOOPS(teams distribute parallel for num_teams(size) num_threads(2))
    LOOPS(teams distribute parallel for num_teams(size) num_threads(3) dist_schedule(static, 7) schedule(static, 1))
    LOOPS(teams distribute parallel for num_teams(2) num_threads(size) schedule(static, 1))
    LOOPS(teams distribute parallel for num_teams(size) dist_schedule(static, 1) schedule(static, 3))
    LOOPS(teams distribute parallel for num_teams(size) num_threads(2) schedule(dynamic, 2))
  }

  int order[3][MOST], next[3] = {0}, kind, chunk;
#pragma omp target parallel num_threads(3) map(order, next, kind, chunk)
  {
    for (int loop = 0; loop < 3; loop++) {
      omp_sched_t kinds[] = {omp_sched_static, omp_sched_dynamic, omp_sched_guided}, initial;
      if (loop == 0 && omp_get_thread_num() == 0) omp_get_schedule(&initial, &chunk), kind = initial;
      omp_set_schedule(kinds[loop], 2);
#pragma omp for ordered schedule(runtime) nowait
      for (int i = 0; i < 2 * MOST; i++) {
        if (i % 2) continue;
#pragma omp ordered
        order[loop][next[loop]++] = i / 2;
      }
    }
  }
  for (int i = 0; i < 3 * MOST; i++) CHECK(order[i / MOST][i % MOST] == i % MOST, "ordered regions ran out of order");
  CHECK(kind == omp_sched_dynamic && chunk == 3, "OMP_SCHEDULE_DEV was ignored");

  // A team's stride must not carry its bounds past the largest int.
  long chunks = 0;
#pragma omp target teams distribute num_teams(3) reduction(+ : chunks)
  for (int i = 0; i < INT_MAX; i++) chunks += i == 0 || i == INT_MAX - 1;
  CHECK(chunks == 2, "a loop near the largest int went wrong");
  return 0;
}
