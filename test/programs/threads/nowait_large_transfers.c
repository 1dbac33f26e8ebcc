// Rule: deferred transfers that are large enough to go to a stream actor end
// before the tasks that depend on them start.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { CHAINS = 6, N = 1 << 19, ROUNDS = 5 };

int main(void) {
  long *all[CHAINS];
  for (int c = 0; c < CHAINS; c++) all[c] = calloc(N, sizeof(long));
#pragma omp parallel num_threads(2)
#pragma omp single
  for (int round = 0; round < ROUNDS; round++)
    for (int c = 0; c < CHAINS; c++) {
      long *p = all[c];
#pragma omp target enter data map(to: p[0:N]) nowait depend(inout: p[0])
#pragma omp target map(present, alloc: p[0:N]) nowait depend(inout: p[0])
      p[N - 1] += 1;
#pragma omp target exit data map(from: p[0:N]) nowait depend(inout: p[0])
#pragma omp task depend(inout: p[0])
      CHECK(p[N - 1] == round + 1, "a task started before the transfer had ended");
    }
  for (int c = 0; c < CHAINS; c++) CHECK(all[c][N - 1] == ROUNDS, "a round was lost");
  return 0;
}
