// Futures, and the edges between them.
#include <stdlib.h>
#include <string.h>

#include "../../workers/wait.h"
#include "graph.h"

enum { PENDING, SLEPT_ON, ENDED };

static pthread_mutex_t mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
FERRY_THREAD_LOCAL int ferry_graph_depth;

void ferry_lock_graph(void) {
  ferry_graph_depth++;
  pthread_mutex_lock(&mutex);
}

void ferry_unlock_graph(void) {
  bool has_news = ferry_take_news_locked();
  pthread_mutex_unlock(&mutex);
  if (has_news) ferry_offer_jobs();
  ferry_graph_depth--;
}

void *ferry_open_future(size_t size) {
  struct ferry_future *future = memset(ferry_allocate(size), 0, size);
  future->holders = 2, future->awaited = 1;
  future->successors = future->usual_successors, future->successor_room = USUAL_SUCCESSORS;
  return future;
}

static void free_successors(struct ferry_future *future) {
  if (future->successors != future->usual_successors) free(future->successors);
}

void ferry_order_locked(struct ferry_future *before, struct ferry_future *after) {
  if (!before || before->state == ENDED) return;
  if (before->successor_count == before->successor_room) {
    size_t size = before->successor_room * sizeof(void *);
    struct ferry_future **larger = memcpy(ferry_allocate(2 * size), before->successors, size);
    free_successors(before);
    before->successors = larger, before->successor_room *= 2;
  }
  before->successors[before->successor_count++] = after;
  after->awaited++;
}

void ferry_drop_locked(struct ferry_future *future) {
  if (future && --future->holders == 0) free(future);
}

// Reports whether the future is to end now.
static bool count_down_locked(struct ferry_future *future) {
  if (--future->awaited > 0) return false;
  if (future->is_job) ferry_make_job_ready_locked((struct job *)future);
  return !future->is_job;
}

// A chain of joins may be too long for recursion.
void ferry_end_future_locked(struct ferry_future *future) {
  future->next = NULL;
  for (struct ferry_future *rest; future; future = rest) {
    rest = future->next;
    if (atomic_exchange(&future->state, ENDED) == SLEPT_ON) ferry_wake_all(&future->state);
    for (size_t i = 0; i < future->successor_count; i++) {
      struct ferry_future *successor = future->successors[i];
      if (count_down_locked(successor)) successor->next = rest, rest = successor;
    }
    free_successors(future);
    ferry_drop_locked(future);
  }
}

void ferry_close_locked(struct ferry_future *future) {
  if (count_down_locked(future)) ferry_end_future_locked(future);
}

struct ferry_future *ferry_join(struct ferry_future *const *futures, size_t count) {
  struct ferry_future *join = ferry_open_future(sizeof *join);
  ferry_lock_graph();
  for (size_t i = 0; i < count; i++) ferry_order_locked(futures[i], join);
  ferry_close_locked(join);
  ferry_unlock_graph();
  return join;
}

void ferry_drop(struct ferry_future *future) {
  ferry_lock_graph();
  ferry_drop_locked(future);
  ferry_unlock_graph();
}

bool ferry_has_ended(struct ferry_future *future) {
  if (future->state != ENDED) return false;
  ferry_lock_graph();  // so the joins that it has ended are seen to have, and ThreadSanitizer sees the order
  ferry_unlock_graph();
  return true;
}

void ferry_await(struct ferry_future *future) {
  ferry_graph_depth++;
  uint64_t since = ferry_now();
  for (uint32_t turn = 0; future->state != ENDED && ferry_spin(since, turn);) turn++;
  while (!ferry_has_ended(future)) {
    uint32_t pending = PENDING;
    atomic_compare_exchange_strong(&future->state, &pending, SLEPT_ON);
    ferry_sleep_on(&future->state, SLEPT_ON, 0);
  }
  ferry_graph_depth--;
}

void ferry_finish_open(struct ferry_future *future) {
  ferry_lock_graph();
  ferry_close_locked(future);
  ferry_unlock_graph();
  ferry_await(future);  // NOLINT(clang-analyzer-unix.Malloc): the caller still holds it
  ferry_drop(future);
}
