// All the work of streams is one graph of futures, of which libomp knows nothing.
//
// A future ends after its predecessors. A job is one that must also run in between, on a worker: a directive, or a
// callback. A stream is only its tail, the future that its next directive follows, and depend clauses add more edges.
//
// A directive's task is ferry's own memory, so its thread need never come back to libomp. OpenMP's waits are kept thus:
//
//   - A thread in no team has one future for all that it has streamed, for which its taskwait or barrier waits.
//   - In a parallel region, a taskgroup or a final task, each directive has a stand-in: a plain deferred directive that
//     ends when it does.
//   - Where a dependence leads from libomp's graph to this one or back, the thread waits for the predecessor.
//
// One mutex guards the graph, and is never held across the program's code, libomp or Go. It is the C library's, so that
// ThreadSanitizer sees the order that futures give.
#pragma once

#include "streams.h"

#pragma GCC visibility push(hidden)

enum { USUAL_SUCCESSORS = 4 };

struct ferry_future {
  _Atomic uint32_t state;
  bool is_job;
  size_t holders;  // it is one of them itself until it ends
  size_t awaited;  // predecessors that have not ended, and one more while it is open to new ones
  size_t successor_count, successor_room;
  struct ferry_future **successors, *usual_successors[USUAL_SUCCESSORS];
  struct ferry_future *next;  // among the jobs that are ready, or the futures that are ending
};

// It starts a block of ferry_allocate, which is freed with its future.
struct job {
  struct ferry_future future;
  // Reports whether it has ended. If not, someone calls ferry_end_job_locked or ferry_make_job_ready_locked later.
  bool (*run)(struct job *);
  void (*forget_locked)(struct job *);  // if not null, is called as it ends
  bool is_urgent;                       // it goes before the ready jobs that are not
};

struct ferry_stream {
  struct ferry_future *tail;
  _Atomic size_t holders;  // its creator, the threads that use it, and its directives
  bool is_destroyed;
  uint64_t given, ended, ended_at_last_pause;  // counts of directives
};

// What a thread has to do with streams. Each job starts with a blank one.
struct submitter {
  struct ferry_stream *stream;
  struct ferry_future *unawaited;  // open, and follows all that it has streamed since its last wait; or null
  bool is_known;                   // it has used a stream
};

extern FERRY_THREAD_LOCAL struct submitter ferry_submitter;
// Counts the jobs, the waits and the holds of the mutex that the thread is within.
extern FERRY_THREAD_LOCAL int ferry_graph_depth;

// future.c
void ferry_lock_graph(void);
// Also calls workers to the jobs that have become ready.
void ferry_unlock_graph(void);
// Returns a future that is open, and that the caller holds. It starts a block of the given size.
void *ferry_open_future(size_t size);
// The second must be open. The first may be null.
void ferry_order_locked(struct ferry_future *before, struct ferry_future *after);
void ferry_close_locked(struct ferry_future *);
void ferry_end_future_locked(struct ferry_future *);
void ferry_drop_locked(struct ferry_future *);
// Closes a future, waits for it and drops it.
void ferry_finish_open(struct ferry_future *);

static inline struct ferry_future *hold_locked(struct ferry_future *future) {
  future->holders++;
  return future;
}

// jobs.c
// Closes a job and drops it, so that it runs after its predecessors.
void ferry_launch_job_locked(struct job *);
void ferry_make_job_ready_locked(struct job *);
void ferry_end_job_locked(struct job *);
// Reports whether ferry_offer_jobs is due.
bool ferry_take_news_locked(void);
void ferry_offer_jobs(void);

// stream.c
void ferry_append_locked(struct ferry_stream *, struct ferry_future *directive);
void ferry_note_end_locked(struct ferry_stream *);
// Reports whether the thread is so far ahead of the stream that it should let that catch up.
bool ferry_is_due_to_pause_locked(struct ferry_stream *);
void ferry_clear_submitter(void);
// Blocks until all that the thread has streamed has ended.
void ferry_await_own(void);

// depend.c
struct item;
// Orders a directive after those that it depends on. Returns a list to give back at its end.
struct item **ferry_add_dependences_locked(struct ferry_future *directive, int32_t count, const struct dependence *);
void ferry_remove_dependences_locked(struct item **);

// directive.c
struct task *ferry_new_streamed(void *ident, int32_t flags, size_t size, size_t shareds_size, task_entry *,
                                void *caller);
// It marks the tasks of streamed directives, and is never called.
task_entry ferry_streamed_entry;
void ferry_submit_streamed(int32_t thread, struct task *, int32_t count, const struct dependence *,
                           bool needs_stand_in);

#pragma GCC visibility pop
