// Rule: threads may give directives to one stream at once, and may end while those are in
// flight. The directives run one at a time, and each thread's in its order.
#include <ferry.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { THREADS = 4, EACH = 500 };

static ferry_stream *stream;
static struct tally { int total, disorders, next[THREADS]; } tally;

static void *submit(void *number) {
  int thread = (intptr_t)number;
  struct tally *t = &tally;
  ferry_stream_use(stream);
  for (int i = 0; i < EACH; i++) {
#pragma omp target nowait map(t[0 : 1])
    t->total++, t->disorders += t->next[thread]++ != i;
  }
  return NULL;
}

static void run_threads(void) {
  pthread_t threads[THREADS];
  for (intptr_t i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, submit, (void *)i), "no thread");
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void check_tally(void) {
  ferry_future *done = ferry_stream_future(stream);
  ferry_future_wait(done);
  ferry_future_release(done);
  CHECK(tally.total == THREADS * EACH && !tally.disorders, "the directives overlapped or changed their order");
  tally = (struct tally){0};
}

int main(void) {
  stream = ferry_stream_create();
  run_threads();
  check_tally();

  sem_t gate_itself, *gate = &gate_itself;
  sem_init(gate, 0, 0);
  ferry_stream_use(stream);
#pragma omp target nowait is_device_ptr(gate)
  while (sem_wait(gate)) continue;
  run_threads();
  CHECK(tally.total == 0, "a directive has overtaken one of another thread");
  sem_post(gate);
  check_tally();
  ferry_stream_destroy(stream);
}
