// Rule: each callback runs once, on another thread and with no stream in use. It may submit
// directives, wait, and release its future.
#include <ferry.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { CHAINS = 4, LINKS = 500, LISTENERS = 100 };

static pthread_t main_thread;
static sem_t finished;

static void await_posts(int count) {
  while (count > 0) count -= !sem_wait(&finished);
}

struct chain {
  ferry_stream *stream;
  ferry_future *future;
  int submitted, count;
};

static void extend(void *data) {
  struct chain *chain = data;
  CHECK(!pthread_equal(pthread_self(), main_thread), "a callback ran on the program's thread");
  CHECK(ferry_future_poll(chain->future) && chain->count == chain->submitted, "a callback came early");
  ferry_future_release(chain->future);
  if (chain->submitted++ == LINKS) {
    sem_post(&finished);
    return;
  }
  CHECK(!ferry_stream_use(chain->stream), "a callback started with a stream");  // and it is left in use
  int *count = &chain->count;
#pragma omp target nowait map(count[0 : 1])
  ++*count;
  chain->future = ferry_stream_future(chain->stream);
  if (chain->submitted % 100 == 0) ferry_future_wait(chain->future);
  ferry_future_on_done(chain->future, extend, chain);
}

static atomic_int calls[LISTENERS];

static void listen(void *count) {
  ++*(atomic_int *)count;
  sem_post(&finished);
}

static void open_gate(void *gate) { sem_post(gate); }

int main(void) {
  main_thread = pthread_self();
  sem_init(&finished, 0, 0);
  ferry_future *ended = ferry_future_join(NULL, 0);
  CHECK(ferry_future_poll(ended), "a join of nothing has not ended");

  struct chain chains[CHAINS];
  for (int i = 0; i < CHAINS; i++) {
    chains[i] = (struct chain){ferry_stream_create(), ferry_future_join(&ended, 1)};
    ferry_future_on_done(chains[i].future, extend, &chains[i]);
  }
  await_posts(CHAINS);

  sem_t gate_itself, *gate = &gate_itself;
  sem_init(gate, 0, 0);
  ferry_stream_use(chains[0].stream);
#pragma omp target nowait is_device_ptr(gate)
  while (sem_wait(gate)) continue;
  ferry_future *held = ferry_stream_future(chains[0].stream);
  for (int i = 0; i < LISTENERS; i++) ferry_future_on_done(held, listen, &calls[i]);
  ferry_future_release(held);
  for (int i = 0; i < CHAINS; i++) ferry_stream_destroy(chains[i].stream);
  for (int i = 0; i < LISTENERS; i++) CHECK(calls[i] == 0, "a callback came while its region was held");
  ferry_future_on_done(ended, open_gate, gate);
  await_posts(LISTENERS);
  for (int i = 0; i < LISTENERS; i++) CHECK(calls[i] == 1, "a callback did not run exactly once");
  ferry_future_release(ended);
}
