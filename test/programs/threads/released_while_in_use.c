// Rule: a running region holds a reference. If another thread gives up the only other one,
// nothing is copied back until the region ends, and then its own map says what is.
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { ROUNDS = 200, STARTED = 1, RELEASED = 2 };
static long data[4];
static _Atomic int stage;  // a host device's kernel can reach it

static void *release(void *unused) {
  while (stage != STARTED) sched_yield();
  long before = data[0];
#pragma omp target exit data map(from : data)
  CHECK(data[0] == before && omp_target_is_present(data, 0), "the region's reference did not count");
  stage = RELEASED;
  return NULL;
}

int main(void) {
  _Atomic int *gate = &stage;
  for (int round = 1; round <= ROUNDS; round++) {
    pthread_t other;
    stage = 0;
#pragma omp target enter data map(to : data)
    CHECK(!pthread_create(&other, NULL, release, NULL), "cannot create a thread");
    for (int waits = 0; waits < 2; waits++) {
#pragma omp target map(tofrom : data) is_device_ptr(gate)
      {
        data[0]++;
        if (waits) *gate = STARTED;
        while (waits && *gate != RELEASED) sched_yield();
        data[1]++;
      }
    }
    pthread_join(other, NULL);
    CHECK(data[0] == 2 * round && data[1] == 2 * round, "the region's results were lost");
    CHECK(!omp_target_is_present(data, 0), "the mapping outlived the region");
  }
  return 0;
}
