// Each thread has a queue of the directives that it has deferred.
//
// A directive never runs where it is met, as the program may have to do something before it can end. It waits in
// the queue until the thread itself waits for it, and then runs in place, or until a worker takes it. A
// worker is called at once for work that is expected to be long, and by the watcher for what the thread leaves lying.
//
// libomp still knows of every directive, so any wait and any dependence works, also in code that ferry has not rebound:
//
//   - The compiler's task is allocated but held back, which keeps its parent and its taskgroup unfinished.
//     Submitting it at last either runs the directive in place, or only ends it.
//   - An anchor is a detached task that has the directive's dependences. A chain with the same ones shares an anchor.
//   - A keeper is a task that runs again and again, wherever the team waits.
//
// Only a thread of the team tells libomp that a directive has ended, which is called retiring it. A worker
// starts the successors before that, if libomp's graph shows that they wait for nothing else.
#pragma once

#include "../../workers/history.h"
#include "../../workers/wait.h"
#include "nowait.h"

#pragma GCC visibility push(hidden)

enum { KEPT_DEPENDENCES = 6 };

// What the history notes of a directive. One that falls back to the host stays on workers, which are in no team.
enum { REACHES_DEVICE = 1 };

// Handing a directive to a worker and hearing back takes about this long.
enum { BRIEF = 20 * FERRY_MICROSECOND };

// Directives and anchors both begin with a link.
struct link {
  struct link *next;
};

struct list {
  struct link *first, *last;
};

static inline void push(struct list *list, struct link *link) {
  link->next = NULL;
  *(list->first ? &list->last->next : &list->first) = link;
  list->last = link;
}

static inline void *pop(struct list *list) {
  struct link *link = list->first;
  if (link) list->first = link->next;
  return link;
}

// It lies before the shared variables of the compiler's task.
struct directive {
  struct link link;
  struct task *task;
  task_entry *entry;  // the compiler's
  struct ferry_site *site;
  struct batch *batch;
  struct anchor *anchor;       // null if it has no dependences
  struct directive *follower;  // the next with the same anchor
  uint64_t number, began;
  uintptr_t met_at;
  int device;
  struct ferry_deferral deferral;
  _Atomic int runners;  // a worker, and the stream that it may hand over to
  bool has_run;
  int dependence_count;  // 0 if there are too many to keep
  struct dependence dependences[KEPT_DEPENDENCES];
};

// It is the shared variables of its task.
struct anchor {
  struct link link;
  struct batch *batch;
  struct directive *first;
  void *event;
  struct node *node;
  struct successor *told;  // the successors that count this one as cleared
  int cleared;             // predecessors that have ended, and are not yet retired
  bool is_submitted, is_released, has_started;
};

// The directives of one parent task.
struct batch {
  struct queue *queue;
  struct batch *previous, *next;
  void *parent;
  int level, users;
  int active;  // what is ready, running or not yet retired; while there is any, the batch has a keeper
  bool has_keeper;
  struct directive *last;  // the newest that has an anchor, until it ends
  struct list ended, ended_anchors;
  struct list for_team;  // ready directives that only a thread of the team can run

  uint64_t quiet_since;  // its keeper's
};

struct queue {
  struct ferry_work work;
  struct ferry_lock lock;  // guards the rest, and its batches and anchors; it is never held across a call of libomp
  struct list ready;
  _Atomic(struct batch *) batches;  // the most recent comes first
  struct batch *spare;

  // These are its thread's.
  uint64_t count, first_time;
  struct ferry_site *first_site;  // of the first directive since the thread last waited
  bool has_leisure;               // the thread is not expected to wait soon
};

extern bool ferry_has_taken_over, ferry_may_read_records;
extern FERRY_THREAD_LOCAL struct queue *ferry_queue;  // null before the thread's first directive
// Counts the calls of this package that the thread is within.
extern FERRY_THREAD_LOCAL int ferry_queue_depth;

static inline bool is_brief(const struct ferry_site *site) {
  return site->traits & REACHES_DEVICE && site->cost < BRIEF;
}

// Sees to it that the ready directives start: at once, or else when the watcher finds them.
static inline void announce(struct queue *queue, bool at_once) {
  if (!queue->work.waiting) return;
  if (at_once)
    ferry_offer_work(&queue->work, FERRY_SHARED);
  else
    ferry_watch_work();
}

static inline bool has_long_first_locked(const struct queue *queue) {
  return queue->ready.first && !is_brief(((struct directive *)queue->ready.first)->site);
}

// queue.c. Those that take a locked queue say so.
struct queue *ferry_own_queue(void);
struct batch *ferry_find_batch_locked(struct queue *, int32_t thread, bool creates);
void ferry_leave_batch_locked(struct batch *);
void ferry_make_ready_locked(struct directive *);
void ferry_take_ready_locked(struct queue *, struct link *before);
void ferry_note_wait(struct queue *);
task_entry ferry_enter_directive;
// Runs a directive that the caller has taken, on a thread of its team.
void ferry_run_in_place(struct directive *, int32_t thread);

// anchors.c
void ferry_submit_directive(void *ident, int32_t thread, struct directive *, int32_t count, struct dependence *list);
// Passes the anchor on, or starts what waited only for it. Reports whether the host waits for it too.
bool ferry_release_successors_locked(struct directive *);
// Tells libomp of all that has ended. The queue is unlocked meanwhile.
void ferry_retire_locked(struct batch *, int32_t thread);

// keeper.c
extern struct ferry_bell ferry_keepers_bell;
// Says that some batch has work for its team. A thread may have the keepers of many, so all share one bell.
static inline void call_keepers(void) {
  ferry_keepers_bell.rings++;
  ferry_ring(&ferry_keepers_bell);
}
// Reports whether the caller must call ferry_start_keeper.
bool ferry_lacks_keeper_locked(struct batch *);
void ferry_start_keeper(struct batch *, int32_t thread);
void ferry_await_queue(struct ferry_work *queue);
void ferry_await_queue_at_exit(void);

// Returns a task for __kmpc_omp_task_begin_if0, which only sets code apart from the current one.
struct task *ferry_new_frame(int32_t thread);
task_entry ferry_empty_task;

#pragma GCC visibility pop
