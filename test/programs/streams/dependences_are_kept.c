// Rule: depend orders streamed directives with those of other streams, without blocking, and
// with host tasks, plain directives and waits.
#include <ferry.h>
#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { STREAMS = 3, CELLS = 5, STEPS = 1500 };

static ferry_stream *streams[STREAMS];

static unsigned mix(unsigned into, unsigned from, int step) { return into * 31 + from + step; }

// The regions work on the host's cells, as two readers of one would otherwise share its mapping.
static void random_steps(unsigned seed, int kinds) {
  unsigned cells[CELLS] = {0}, expected[CELLS] = {0};
  for (int step = 0; step < STEPS; step++) {
    int to = rand_r(&seed) % CELLS, from = rand_r(&seed) % CELLS, kind = rand_r(&seed) % kinds;
    unsigned *a = &cells[to], *b = &cells[from];
    expected[to] = mix(expected[to], expected[from], step);
    ferry_stream_use(kind == 9 ? NULL : streams[rand_r(&seed) % STREAMS]);
    if (kind == 0) {
#pragma omp target nowait is_device_ptr(a, b) depend(inout : omp_all_memory)
      *a = mix(*a, *b, step);
    } else if (kind < 10) {
#pragma omp target nowait is_device_ptr(a, b) depend(inout : a[0]) depend(in : b[0])
      *a = mix(*a, *b, step);
    } else if (kind == 10) {
#pragma omp task depend(inout : a[0]) depend(in : b[0])
      *a = mix(*a, *b, step);
    } else if (kind == 11) {
#pragma omp target is_device_ptr(a, b) depend(inout : a[0]) depend(in : b[0])
      *a = mix(*a, *b, step);
    } else {
#pragma omp taskwait depend(inout : a[0]) depend(in : b[0])
      *a = mix(*a, *b, step);
    }
  }
  ferry_stream_use(NULL);
#pragma omp taskwait
  CHECK(!memcmp(cells, expected, sizeof cells), "a dependence was not kept");
}

static int x;

static void *double_x(void *unused) {
  ferry_stream_use(streams[2]);
#pragma omp target nowait map(x) depend(inout : x)
  x *= 2;
  return NULL;
}

// The readers can end only together, and only once this thread has gone on.
static void readers_overlap(void) {
  pthread_barrier_t all, *meeting = &all;
  pthread_barrier_init(meeting, NULL, 3);
  int seen[2], unrelated = 0;
  x = 4;
  for (int i = 0; i < 2; i++) {
    int *source = &x;
    ferry_stream_use(streams[i]);
#pragma omp target nowait is_device_ptr(meeting, source) map(from : seen[i : 1]) depend(in : x)
    {
      pthread_barrier_wait(meeting);
      seen[i] = *source;
    }
  }
  pthread_t other;
  CHECK(!pthread_create(&other, NULL, double_x, NULL), "no thread");
  pthread_join(other, NULL);
#pragma omp task depend(out : unrelated) shared(unrelated)
  unrelated = 1;
#pragma omp taskwait depend(in : unrelated)
  pthread_barrier_wait(meeting);

  int copy = 0, host = omp_get_initial_device();
  omp_depend_t reads_x;
#pragma omp depobj(reads_x) depend(in : x)
  omp_target_memcpy_async(&copy, &x, sizeof x, 0, 0, host, host, 1, &reads_x);
#pragma omp taskwait
  CHECK(seen[0] == 4 && seen[1] == 4 && copy == 8 && unrelated, "a writer did not come between its readers");
}

int main(void) {
  enum { ONLY_STREAMS = 9, ALL_KINDS = 13 };
  for (int i = 0; i < STREAMS; i++) streams[i] = ferry_stream_create();
  readers_overlap();
  random_steps(1, ONLY_STREAMS);
  random_steps(2, ALL_KINDS);
#pragma omp parallel num_threads(2)
  random_steps(3 + omp_get_thread_num(), ALL_KINDS);
  for (int i = 0; i < STREAMS; i++) ferry_stream_destroy(streams[i]);
}
