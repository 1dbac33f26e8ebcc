// Rule: a region is a new initial task wherever it is met, deferred or not, and changes nothing of the host's.
// llvm22: fails
#include <pthread.h>
#include <ucontext.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

enum { N = 257, ROUNDS = 3 };
#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define EACH for (int i = 0; i < N; i++)

// Each region adds one to every element, and to *faults if it sees something wrong.
#define REGIONS(NAME, NOWAIT)                                                                            \
  static void NAME(int which, int *a, int *faults) {                                                     \
    switch (which) {                                                                                     \
      case 0:                                                                                            \
        PRAGMA(omp target NOWAIT map(a[0:N], faults[0:1])) {                                             \
          *faults += omp_get_level() || omp_get_thread_num() || omp_in_parallel() || omp_get_num_teams() != 1 || \
                     omp_get_team_num() || omp_in_explicit_task() || omp_get_dynamic();                  \
          omp_set_num_threads(7), omp_set_dynamic(1);                                                    \
          PRAGMA(omp for) EACH a[i]++;                                                                   \
        }                                                                                                \
        break;                                                                                           \
      case 1:                                                                                            \
        PRAGMA(omp target teams distribute parallel for NOWAIT map(a[0:N])) EACH a[i]++;                 \
        break;                                                                                           \
      case 2:                                                                                            \
        PRAGMA(omp target teams distribute num_teams(3) NOWAIT map(a[0:N]) reduction(+ : faults[0:1]))   \
        EACH a[i]++, *faults += omp_get_num_teams() != 3;                                                \
        break;                                                                                           \
      case 3:                                                                                            \
        PRAGMA(omp target parallel num_threads(3) NOWAIT map(a[0:N]) reduction(+ : faults[0:1])) {       \
          PRAGMA(omp for schedule(dynamic, 5)) EACH a[i] += 2;                                           \
          PRAGMA(omp for) EACH a[N - 1 - i]--;                                                           \
          *faults += omp_get_num_threads() != 3 || omp_get_level() != 1;                                 \
        }                                                                                                \
        break;                                                                                           \
      case 4:                                                                                            \
        PRAGMA(omp target teams num_teams(2) thread_limit(2) NOWAIT map(a[0:N]))                         \
        PRAGMA(omp parallel num_threads(2)) {                                                            \
          PRAGMA(omp barrier)                                                                            \
          PRAGMA(omp single) for (int i = omp_get_team_num(); i < N; i += 2) a[i]++;                     \
        }                                                                                                \
        break;                                                                                           \
      case 5:                                                                                            \
        PRAGMA(omp target NOWAIT map(a[0:N])) PRAGMA(omp parallel) PRAGMA(omp sections) {                \
          for (int i = 0; i < N; i += 2) a[i]++;                                                         \
          PRAGMA(omp section) for (int i = 1; i < N; i += 2) a[i]++;                                     \
        }                                                                                                \
        break;                                                                                           \
      case 6:                                                                                            \
        PRAGMA(omp target teams loop NOWAIT map(a[0:N])) EACH a[i]++;                                    \
        break;                                                                                           \
      default:                                                                                           \
        PRAGMA(omp target NOWAIT map(a[0:N])) LAST_REGION                                                \
    }                                                                                                    \
  }

#ifdef WITH_TASKS
#define LAST_REGION PRAGMA(omp parallel) PRAGMA(omp masked) PRAGMA(omp taskloop grainsize(8)) EACH a[i]++;
#else
#define LAST_REGION PRAGMA(omp parallel) PRAGMA(omp critical) if (omp_get_thread_num() == 0) EACH a[i]++;
#endif

enum { KINDS = 8 };
REGIONS(at_once, )
REGIONS(deferred, nowait)

static void run_regions(void) {
  int threads = omp_get_max_threads(), number = omp_get_thread_num(), level = omp_get_level();
  int(*a)[N] = calloc(KINDS, sizeof *a), faults[KINDS] = {0};
  for (int round = 0; round < ROUNDS; round++) {
    for (int kind = 0; kind < KINDS; kind++) at_once(kind, a[kind], &faults[kind]);
#pragma omp taskgroup
    for (int kind = 0; kind < KINDS; kind++) deferred(kind, a[kind], &faults[kind]);
  }
  for (int kind = 0; kind < KINDS; kind++) {
    CHECK(!faults[kind], "a region saw the host's state");
    EACH CHECK(a[kind][i] == 2 * ROUNDS, "an iteration ran the wrong number of times");
  }
  CHECK(threads == omp_get_max_threads() && level == omp_get_level() && !omp_get_dynamic(), "a control of the host changed");
  CHECK(number == omp_get_thread_num() || omp_in_explicit_task(), "the thread's number changed");
  free(a);
}

static pthread_barrier_t all_done;

static void *on_thread(void *unused) {
  run_regions();
#ifdef WITH_TASKS  // libomp frees an ended thread's pool, though its workers may still hold that thread's tasks
  pthread_barrier_wait(&all_done);
#endif
  return NULL;
}

static void on_fiber(void) {
  ucontext_t outer, inner;
  getcontext(&inner);
  inner.uc_stack = (stack_t){.ss_sp = malloc(1 << 20), .ss_size = 1 << 20}, inner.uc_link = &outer;
  makecontext(&inner, run_regions, 0);
  swapcontext(&outer, &inner);
  free(inner.uc_stack.ss_sp);
}

int main(void) {
  run_regions();
  on_fiber();
  for (int threads = 1; threads <= 4; threads++) {
#pragma omp parallel num_threads(threads)
    {
      run_regions();
#pragma omp for schedule(dynamic)
      for (int i = 0; i < 3; i++) run_regions();
#pragma omp single nowait
      for (int i = 0; i < 4; i++) {
#pragma omp task final(i == 0) if (i != 1)
        run_regions();
      }
#pragma omp critical
      run_regions();
#pragma omp masked
#pragma omp taskloop
      for (int i = 0; i < 3; i++) run_regions();
    }
    run_regions();
  }
  omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
#pragma omp parallel num_threads(2)
  on_fiber();
#pragma omp task
  run_regions();
#pragma omp teams
#pragma omp parallel
  run_regions();

  pthread_t threads[3];
  pthread_barrier_init(&all_done, NULL, 3);
  for (int i = 0; i < 3; i++) CHECK(!pthread_create(&threads[i], NULL, on_thread, NULL), "cannot create a thread");
  for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
  return 0;
}
