// Rule: the threads of a team may wait for one another with atomics or locks alone, also in a
// region that has been brief many times.
// env: OMP_NUM_THREADS=4
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

static void meet(int waits) {
  int arrived = 0;
#pragma omp target parallel map(arrived)
  {
    int seen;
#pragma omp atomic capture
    seen = ++arrived;
    while (waits && seen < omp_get_num_threads()) {
#pragma omp atomic read
      seen = arrived;
    }
  }
  CHECK(arrived == 4, "a thread did not run");
}

int main(void) {
  for (int round = 1; round <= 3000; round++) meet(round % 1000 == 0);

  long count = 0, copied = 0;
#pragma omp target map(count, copied)
  {
    omp_lock_t lock;
    omp_init_lock(&lock);
#pragma omp parallel reduction(+ : copied)
    for (int i = 0; i < 1000; i++) {
      int value = -1;
      omp_set_lock(&lock), count++, omp_unset_lock(&lock);
#pragma omp single copyprivate(value)
      value = i;
      copied += value == i;
    }
    omp_destroy_lock(&lock);
  }
  CHECK(count == 4000 && copied == 4000, "a lock or copyprivate lost something");
  return 0;
}
