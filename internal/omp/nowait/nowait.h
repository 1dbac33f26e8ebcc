// What the shim calls of the queue of deferred directives.
#pragma once

#include "../../workers/workers.h"
#include "tasking.h"

#pragma GCC visibility push(hidden)

// Until this is called, and in a child that lacks the workers, the routines below leave everything to libomp.
// If it may not read libomp's records, a directive starts only once its predecessors are retired.
void ferry_take_over_nowait(bool may_read_records);
// Reports whether it reads them, which takes a trial on the calling thread.
bool ferry_reads_dependences(void);

// Unless null, it is called where each directive is met.
extern uintptr_t (*ferry_stack_here)(void *caller);

// Returns what a program calls in place of one of libomp's tasking routines, or null.
const void *ferry_tasking_routine(const char *name);

// These two stand for __kmpc_omp_target_task_alloc and __kmpc_omp_task_with_deps.
struct task *ferry_new_directive(void *ident, int32_t thread, int32_t flags, size_t size, size_t shareds_size,
                                 task_entry *entry, int64_t device);
int32_t ferry_submit_task(void *ident, int32_t thread, struct task *, int32_t count, struct dependence *list,
                          int32_t noalias_count, struct dependence *noalias);

// It is a part of a directive, and says how to end that once it has been handed over.
struct ferry_deferral {
  void (*end)(struct ferry_deferral *);
};

static inline void ferry_end_deferral(struct ferry_deferral *deferral) { deferral->end(deferral); }

// Describes the deferred directive that a thread is running, to the entry point that it calls.
struct ferry_attempt {
  // Unless the thread is in place, it may hand the directive to a stream, whose future then calls ferry_end_deferral.
  struct ferry_deferral *deferral;
  uintptr_t met_at;  // what ferry_stack_here returned where the directive was met, or 0
  bool is_in_place;  // on the program's own thread
  bool has_reached_device, is_handed_over;
};

extern FERRY_THREAD_LOCAL struct ferry_attempt *ferry_attempt;

// Returns the attempt to its first caller, and null to the others.
static inline struct ferry_attempt *ferry_take_attempt(void) {
  struct ferry_attempt *attempt = ferry_attempt;
  ferry_attempt = NULL;
  return attempt;
}

// Calls a directive's task on a worker. Returns false, with nothing done, if it has in_reduction and so needs its team.
bool ferry_call_on_worker(task_entry *, struct task *, int default_device, struct ferry_attempt *);
// This stands for __kmpc_task_reduction_get_th_data, by which the call above finds that out.
void *ferry_reduction_item(int32_t thread, void *group, void *item);
// Returns how many more workers to start, when so many have directives and none has made progress for some time.
uint32_t ferry_workers_for_stall(uint32_t running, uint32_t milliseconds);

// This is __tgt_target_nowait_query.
void ferry_poll_keeper(void **slot);

#pragma GCC visibility pop
