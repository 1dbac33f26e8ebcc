// Rule: deferred regions start, also at the end of a chain, while their thread goes on with no call of OpenMP.
// That holds for any thread, and for a directive that has been brief many times.
// llvm22: fails
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

// A gate is a word that a region and the host both see.
#pragma omp begin declare target
static void await(atomic_int *gate, int value) {
  while (*gate < value) usleep(50);
}
#pragma omp end declare target

// The region says that it has started and waits for the host, which waits for that.
static void shake_hands(int shape, int waits) {
  atomic_int word = 0, *gate = &word;
  int a = 1, b = 0;
  if (shape >= 1) {
#pragma omp target enter data map(to : a, b) nowait depend(out : a) depend(out : b)
  }
  if (shape >= 2) {
#pragma omp target map(a, b) nowait depend(in : a) depend(out : b)
    b = a;
#pragma omp target map(a, b) nowait depend(out : a) depend(in : b)
    a = b;
  }
#pragma omp target map(a) is_device_ptr(gate) nowait depend(inout : a)
  {
    if (waits) ++*gate, await(gate, 2);
    a++;
  }
  if (shape >= 1) {
#pragma omp target exit data map(from : a, b) nowait depend(in : a) depend(in : b)
  }
  if (waits) await(gate, 1), ++*gate;
#pragma omp taskwait
  CHECK(a == 2 && b == (shape >= 2), "the directives ran out of order");
}

static void *run(void *unused) {
  for (int shape = 0; shape < 3; shape++)
    for (int round = 0; round <= 600; round++) shake_hands(shape, round % 300 == 0);
  return NULL;
}

int main(void) {
  run(NULL);
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, run, NULL), "cannot create a thread");
  pthread_join(thread, NULL);
#pragma omp task
  run(NULL);
  for (int threads = 1; threads <= 3; threads++) {
#pragma omp parallel num_threads(threads)
    {
      run(NULL);
#pragma omp single
      run(NULL);
    }
  }
  return 0;
}
