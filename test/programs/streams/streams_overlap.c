// Rule: streamed directives start with no OpenMP wait, never on the thread that gave them, and
// those of different streams run together. A future ends with its directives and no sooner.
#include <ferry.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { STREAMS = 6 };

static void hold_until(sem_t *gate) {
#pragma omp target nowait is_device_ptr(gate)
  while (sem_wait(gate)) continue;
}

static void regions_meet(void) {
  pthread_barrier_t all, *meeting = &all;
  pthread_t threads[STREAMS];
  ferry_future *futures[STREAMS];
  pthread_barrier_init(meeting, NULL, STREAMS + 1);
  for (int i = 0; i < STREAMS; i++) {
    ferry_stream *stream = ferry_stream_create();
    ferry_stream_use(stream);
#pragma omp target nowait is_device_ptr(meeting) map(from : threads[i : 1])
    {
      threads[i] = pthread_self();
      pthread_barrier_wait(meeting);
    }
    futures[i] = ferry_stream_future(stream);
    ferry_stream_destroy(stream);
    CHECK(!ferry_stream_use(NULL), "the thread still uses a stream that it has destroyed");
  }
  ferry_future *joined = ferry_future_join(futures, STREAMS);
  for (int i = 0; i < STREAMS; i++) ferry_future_release(futures[i]);
  CHECK(!ferry_future_poll(joined), "a join has ended before its regions");
  pthread_barrier_wait(meeting);
  ferry_future_wait(joined);
  ferry_future_release(joined);
  for (int i = 0; i < STREAMS; i++) CHECK(!pthread_equal(threads[i], pthread_self()), "a region ran where it was met");
}

static void one_stream_follows_another(void) {
  ferry_stream *first = ferry_stream_create(), *second = ferry_stream_create();
  sem_t gate, later_gate;
  sem_init(&gate, 0, 0), sem_init(&later_gate, 0, 0);
  int x = 0;
  ferry_future *nothing = ferry_stream_future(first);
  CHECK(ferry_future_poll(nothing), "the future of an empty stream has not ended");

  ferry_stream_use(first);
  hold_until(&gate);
#pragma omp target nowait map(x)
  x = 5;
  ferry_future *written = ferry_stream_future(first);
  hold_until(&later_gate);  // no future above covers it

  ferry_stream_use(second);
#pragma omp target nowait
  {}
  ferry_future *before = ferry_stream_future(second);
  ferry_stream_after(second, written);
  ferry_future *only_after = ferry_stream_future(second);
#pragma omp target nowait map(x)
  x *= 2;
  ferry_future *doubled = ferry_stream_future(second), *partly = ferry_future_join((ferry_future *[]){before, written}, 2);

  ferry_future_wait(before);
  CHECK(!ferry_future_poll(written) && !ferry_future_poll(only_after) && !ferry_future_poll(doubled) && !ferry_future_poll(partly),
        "a future has ended while its region is held");
  sem_post(&gate);
  while (!ferry_future_poll(doubled)) sched_yield();
  CHECK(x == 10 && ferry_future_poll(partly), "a stream did not wait for a future");
  sem_post(&later_gate);
#pragma omp taskwait
  ferry_future *all[] = {nothing, written, before, only_after, doubled, partly, NULL};
  for (int i = 0; i < 7; i++) ferry_future_release(all[i]);
  ferry_stream_destroy(first), ferry_stream_destroy(second), ferry_stream_destroy(NULL);
}

// Neither the thread that gives them nor the end of a long chain of joins may be held up by their number.
static void many_wait_behind_one(void) {
  enum { MANY = 40000 };
  ferry_stream *stream = ferry_stream_create();
  sem_t gate;
  sem_init(&gate, 0, 0);
  ferry_stream_use(stream);
  hold_until(&gate);
  ferry_future *held = ferry_stream_future(stream);
  for (int i = 0; i < 10 * MANY; i++) ferry_stream_after(stream, held);
  int count = 0;
  for (int i = 0; i < MANY; i++) {
#pragma omp target nowait map(count)
    count++;
  }
  sem_post(&gate);
#pragma omp taskwait
  CHECK(count == MANY, "a region was lost");
  ferry_future_release(held);
  ferry_stream_destroy(stream);
}

int main(void) {
  regions_meet();
  one_stream_follows_another();
  many_wait_behind_one();
}
