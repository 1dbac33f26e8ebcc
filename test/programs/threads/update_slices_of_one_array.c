// Rule: threads that update their own slices of one mapped array lose nothing.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { THREADS = 8, SLICE = 16, ROUNDS = 5000 };
static long shared[THREADS * SLICE];

int main(void) {
#pragma omp target enter data map(to: shared)
#pragma omp parallel for num_threads(THREADS)
  for (int t = 0; t < THREADS; t++) {
    long *mine = shared + t * SLICE;
    for (long i = 1; i <= ROUNDS; i++) {
      mine[SLICE - 1] = i;
#pragma omp target update to(mine[0:SLICE])
      mine[SLICE - 1] = 0;
#pragma omp target update from(mine[0:SLICE])
      CHECK(mine[SLICE - 1] == i, "an update returned before it was made");
    }
  }
  return 0;
}
