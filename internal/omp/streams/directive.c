// The jobs that run directives.
#include <unistd.h>

#include "graph.h"

// The compiler's task follows it in the same block, and then that task's shared variables.
struct streamed {
  struct job job;
  struct ferry_deferral deferral;
  struct ferry_stream *stream;
  struct item **items;  // null if it has no dependences
  const struct ferry_location *location;
  task_entry *entry;  // the compiler's
  uintptr_t met_at;
  int device;
  _Atomic int runners;  // a worker, and the stream actor that it may hand over to
  bool has_destructors;
  _Alignas(FERRY_CACHE_LINE) struct task task;  // as aligned as libomp's
};

#define STREAMED_OF(POINTER, FIELD) ((struct streamed *)((char *)(POINTER) - offsetof(struct streamed, FIELD)))

static bool run_destructors(struct job *job) {
  struct streamed *directive = (struct streamed *)job;
  if (!directive->has_destructors) return true;
  ferry_note_worker_in_libomp();
  directive->task.destructors(__kmpc_global_thread_num(&ferry_nowhere), &directive->task);
  return true;
}

// This is one of Go's threads, which must not run the program's code.
static void end_handed_over(struct ferry_deferral *deferral) {
  struct streamed *directive = STREAMED_OF(deferral, deferral);
  if (--directive->runners > 0) return;
  ferry_lock_graph();
  directive->job.run = run_destructors, directive->job.is_urgent = true;
  (directive->has_destructors ? ferry_make_job_ready_locked : ferry_end_job_locked)(&directive->job);
  ferry_unlock_graph();
}

static bool run_directive(struct job *job) {
  struct streamed *directive = (struct streamed *)job;
  struct ferry_attempt attempt = {.deferral = &directive->deferral, .met_at = directive->met_at};
  directive->runners = 2;
  if (!ferry_call_on_worker(directive->entry, &directive->task, directive->device, &attempt))
    ferry_die("a directive with in_reduction cannot go to a stream: call ferry_stream_use(NULL) before it (at %s)",
              directive->location->source);
  return (!attempt.is_handed_over || --directive->runners == 0) && run_destructors(job);
}

static void forget_locked(struct job *job) {
  const struct streamed *directive = (struct streamed *)job;
  if (directive->items) ferry_remove_dependences_locked(directive->items);
  ferry_note_end_locked(directive->stream);
}

int32_t ferry_streamed_entry(int32_t thread, struct task *task) {
  ferry_die("libomp was given a directive that belongs to a stream");
}

struct task *ferry_new_streamed(void *ident, int32_t flags, size_t size, size_t shareds_size, task_entry *entry,
                                void *caller) {
  size_t shareds = (offsetof(struct streamed, task) + size + FERRY_CACHE_LINE - 1) & -(size_t)FERRY_CACHE_LINE;
  struct streamed *directive = ferry_open_future(shareds + shareds_size);
  directive->job.run = run_directive, directive->job.forget_locked = forget_locked;
  directive->deferral.end = end_handed_over;
  directive->stream = ferry_submitter.stream;
  directive->location = ident ? ident : &ferry_nowhere;
  directive->entry = entry;
  directive->met_at = ferry_stack_here ? ferry_stack_here(caller) : 0;
  directive->device = omp_get_default_device();
  directive->has_destructors = flags & TASK_HAS_DESTRUCTORS;
  directive->task.shareds = (char *)directive + shareds, directive->task.entry = ferry_streamed_entry;
  return &directive->task;
}

static void end_stand_in(void *deferral) { ferry_end_deferral(deferral); }

// Only a thread that is waiting anyway, or one of libomp's helpers, blocks here.
static int32_t enter_stand_in(int32_t thread, struct task *task) {
  struct ferry_future *directive = *(struct ferry_future **)task->shareds;
  struct ferry_attempt *attempt = ferry_take_attempt();
  bool hands_over = attempt && attempt->deferral && !ferry_has_ended(directive);
  if (attempt) attempt->has_reached_device = true, attempt->is_handed_over = hands_over;
  if (hands_over)
    ferry_call_after(directive, end_stand_in, attempt->deferral);
  else
    ferry_await(directive);
  ferry_drop(directive);
  return 0;
}

static void submit_stand_in(int32_t thread, struct ferry_future *held) {
  if (omp_in_final()) {  // nothing is deferred there
    ferry_await(held);
    ferry_drop(held);
    return;
  }
  struct task *task = ferry_new_directive(&ferry_nowhere, thread, 0, sizeof *task, sizeof(void *), enter_stand_in, -1);
  *(struct ferry_future **)task->shareds = held;
  ferry_submit_task(&ferry_nowhere, thread, task, 0, NULL, 0, NULL);
}

void ferry_submit_streamed(int32_t thread, struct task *task, int32_t count, const struct dependence *list,
                           bool needs_stand_in) {
  enum { PAUSE = 1000 };  // microseconds
  struct streamed *directive = STREAMED_OF(task, task);
  struct ferry_future *future = &directive->job.future;
  ferry_lock_graph();
  ferry_append_locked(directive->stream, future);
  if (count > 0) directive->items = ferry_add_dependences_locked(future, count, list);
  if (needs_stand_in) hold_locked(future);
  bool pauses = ferry_is_due_to_pause_locked(directive->stream);
  ferry_launch_job_locked(&directive->job);
  ferry_unlock_graph();
  if (needs_stand_in) submit_stand_in(thread, future);
  if (pauses) usleep(PAUSE);
}
