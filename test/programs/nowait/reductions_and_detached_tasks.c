// Rule: deferred regions take part in a task reduction beside host tasks, and may depend on a task that another thread completes.
// llvm22: fails
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

enum { N = 100 };

static void reduce(void) {
  long sum = 0;
#pragma omp taskgroup task_reduction(+ : sum)
  for (int i = 0; i < N; i++) {
#pragma omp target nowait in_reduction(+ : sum)
    sum += i;
#pragma omp task in_reduction(+ : sum)
    sum += 2;
  }
  CHECK(sum == N * (N - 1) / 2 + 2 * N, "a reduction lost a part");
}

static void *fulfil(void *event) {
  usleep(1000);
  omp_fulfill_event(*(omp_event_handle_t *)event);
  return NULL;
}

static void follow_event(void) {
  omp_event_handle_t event = 0;
  pthread_t thread;
  int x = 0;
#pragma omp task detach(event) depend(out : x) shared(x)
  x = 1;
  for (int i = 0; i < 3; i++) {
#pragma omp target nowait depend(inout : x) map(x)
    x *= 3;
  }
  CHECK(!pthread_create(&thread, NULL, fulfil, &event), "cannot create a thread");
#pragma omp taskwait
  pthread_join(thread, NULL);
  CHECK(x == 27, "a region did not wait for a detached task");
}

int main(void) {
  for (int round = 0; round < 10; round++) {
    reduce(), follow_event();
#pragma omp parallel num_threads(3)
#pragma omp single
    reduce(), follow_event();
  }
  return 0;
}
