// The ready directives of a thread, and who runs them.
#include "queue.h"

#include <setjmp.h>
#include <stdlib.h>

FERRY_THREAD_LOCAL struct queue *ferry_queue;
FERRY_THREAD_LOCAL int ferry_queue_depth;
FERRY_THREAD_LOCAL struct ferry_attempt *ferry_attempt;

// A thread may have many tasks that have deferred something and ended. To miss
// a batch only makes a second one for the same parent.
struct batch *ferry_find_batch_locked(struct queue *queue, int32_t thread, bool creates) {
  enum { RECENT = 8 };
  void *parent = __kmpc_omp_get_target_async_handle_ptr(thread);
  int level = omp_get_level(), seen = 0;  // libomp has one task for nested regions of one thread
  struct batch *batch = queue->batches;
  while (batch && (batch->parent != parent || batch->level != level)) batch = ++seen < RECENT ? batch->next : NULL;
  if (!batch && creates) {
    batch = queue->spare ? queue->spare : ferry_allocate(sizeof *batch);
    *batch = (struct batch){.queue = queue, .next = queue->batches, .parent = parent, .level = level};
    if (batch->next) batch->next->previous = batch;
    queue->spare = NULL, queue->batches = batch;
  }
  if (batch) batch->users++;
  return batch;
}

void ferry_leave_batch_locked(struct batch *batch) {
  struct queue *queue = batch->queue;
  if (--batch->users > 0) return;
  if (batch->next) batch->next->previous = batch->previous;
  if (batch->previous)
    batch->previous->next = batch->next;
  else
    queue->batches = batch->next;
  free(queue->spare);
  queue->spare = batch;
}

void ferry_make_ready_locked(struct directive *directive) {
  struct queue *queue = directive->batch->queue;
  directive->batch->active++;
  if (!queue->ready.first) ferry_bump(&queue->work.round);
  push(&queue->ready, &directive->link);
  ferry_bump(&queue->work.waiting);  // the unlocking that follows orders it before a look at the watcher
}

// Takes the directive after the given one, or the first.
void ferry_take_ready_locked(struct queue *queue, struct link *before) {
  if (!before) {
    pop(&queue->ready);
  } else {
    if (queue->ready.last == before->next) queue->ready.last = before;
    before->next = before->next->next;
  }
  atomic_store_explicit(&queue->work.waiting, queue->work.waiting - 1, memory_order_relaxed);
  if (!queue->ready.first) atomic_store_explicit(&queue->work.urgency, FERRY_WATCHED, memory_order_relaxed);
}

void ferry_note_wait(struct queue *queue) {
  if (!queue->first_site) return;
  ferry_note_time(&queue->first_site->leisure, (float)(ferry_now() - queue->first_time));
  queue->first_site = NULL;
}

int32_t ferry_empty_task(int32_t thread, struct task *task) { return 0; }

struct task *ferry_new_frame(int32_t thread) {
  return __kmpc_omp_task_alloc(&ferry_nowhere, thread, TASK_TIED, sizeof(struct task), 0, ferry_empty_task);
}

// A directive with in_reduction first asks for its thread's copy of the item, which a worker does not have.
struct workers_attempt {
  struct ferry_attempt attempt;
  void *frame;
  jmp_buf needs_team;
};

void *ferry_reduction_item(int32_t thread, void *group, void *item) {
  struct workers_attempt *own = (struct workers_attempt *)ferry_attempt;
  if (own && !own->attempt.is_in_place && own->frame == __kmpc_omp_get_target_async_handle_ptr(thread))
    _longjmp(own->needs_team, 1);  // NOLINT(cert-err52-cpp): the task has done nothing yet
  return __kmpc_task_reduction_get_th_data(thread, group, item);
}

static void call_entry(task_entry *entry, int32_t thread, struct task *task, struct ferry_attempt *attempt) {
  struct ferry_attempt *outer = ferry_attempt;
  ferry_attempt = attempt;
  entry(thread, task);
  ferry_attempt = outer;
}

// To libomp a worker is an initial thread.
bool ferry_call_on_worker(task_entry *entry, struct task *task, int default_device, struct ferry_attempt *attempt) {
  ferry_note_worker_in_libomp();
  int32_t thread = __kmpc_global_thread_num(&ferry_nowhere);
  struct task *frame = ferry_new_frame(thread);
  __kmpc_omp_task_begin_if0(&ferry_nowhere, thread, frame);
  omp_set_default_device(default_device);
  struct workers_attempt own;
  own.attempt = *attempt;
  own.frame = __kmpc_omp_get_target_async_handle_ptr(thread);
  if (_setjmp(own.needs_team)) {  // NOLINT(cert-err52-cpp)
    ferry_attempt = NULL;
    __kmpc_omp_task_complete_if0(&ferry_nowhere, thread, frame);
    return false;
  }
  call_entry(entry, thread, task, &own.attempt);
  __kmpc_omp_task_complete_if0(&ferry_nowhere, thread, frame);
  *attempt = own.attempt;
  return true;
}

static void note_attempt(struct directive *directive, const struct ferry_attempt *attempt) {
  ferry_note_traits(directive->site, attempt->has_reached_device ? REACHES_DEVICE : 0);
}

// Reports whether the host waits for it.
static bool end_locked(struct directive *directive) {
  directive->has_run = true;
  ferry_note_time(&directive->site->cost, (float)(ferry_now() - directive->began));
  return ferry_release_successors_locked(directive);
}

int32_t ferry_enter_directive(int32_t thread, struct task *task) {
  struct directive *directive = (struct directive *)task->shareds - 1;
  if (directive->has_run) return 0;
  if (!directive->batch) return directive->entry(thread, task);  // it was submitted past ferry
  struct ferry_attempt attempt = {.met_at = directive->met_at, .is_in_place = true};
  directive->began = ferry_now();
  call_entry(directive->entry, thread, task, &attempt);
  note_attempt(directive, &attempt);
  struct batch *batch = directive->batch;
  ferry_lock(&batch->queue->lock);
  end_locked(directive);
  batch->active--;
  ferry_leave_batch_locked(batch);
  ferry_unlock(&batch->queue->lock);
  return 0;
}

void ferry_run_in_place(struct directive *directive, int32_t thread) {
  __kmpc_omp_task(&ferry_nowhere, thread, directive->task);
}

// Directives that are running on workers, in the whole process.
static _Atomic uint32_t running;
// So many may always run at once, as libomp has that many helpers.
enum { USUAL_RUNNING = 8 };

static struct directive *take_first_locked(struct queue *queue) {
  struct directive *first = (struct directive *)queue->ready.first;
  if (!first) return NULL;
  ferry_take_ready_locked(queue, NULL);
  if (is_brief(first->site) || running >= USUAL_RUNNING) ferry_bump(&queue->work.progress);
  return first;
}

// Ends a directive away from its team, and returns the next if the caller is to run one.
static struct directive *end_elsewhere(struct directive *directive, bool goes_on) {
  struct batch *batch = directive->batch;
  struct queue *queue = batch->queue;
  ferry_lock(&queue->lock);
  bool is_awaited = end_locked(directive);
  push(&batch->ended, &directive->link);
  struct directive *next = goes_on ? take_first_locked(queue) : NULL;
  bool is_next_brief = next && is_brief(next->site), needs_help = !is_next_brief || has_long_first_locked(queue);
  is_awaited |= !is_next_brief || next->batch != batch;
  ferry_unlock(&queue->lock);
  announce(queue, needs_help);
  if (is_awaited) call_keepers();
  return next;
}

static void end_handed_over(struct ferry_deferral *deferral) {
  struct directive *directive = (struct directive *)((char *)deferral - offsetof(struct directive, deferral));
  if (--directive->runners == 0) end_elsewhere(directive, false);
}

static void leave_to_team(struct directive *directive) {
  struct queue *queue = directive->batch->queue;
  ferry_lock(&queue->lock);
  push(&directive->batch->for_team, &directive->link);
  ferry_unlock(&queue->lock);
  call_keepers();
}

// Reports whether the directive has ended.
static bool run_on_worker(struct directive *directive) {
  struct ferry_attempt attempt = {.deferral = &directive->deferral, .met_at = directive->met_at};
  directive->deferral.end = end_handed_over, directive->runners = 2;
  directive->began = ferry_now();
  if (!ferry_call_on_worker(directive->entry, directive->task, directive->device, &attempt)) {
    leave_to_team(directive);
    return false;
  }
  note_attempt(directive, &attempt);
  return !attempt.is_handed_over || --directive->runners == 0;
}

static bool claim(struct ferry_work *work, uintptr_t *directive) {
  struct queue *queue = (struct queue *)work;
  ferry_lock(&queue->lock);
  *directive = (uintptr_t)take_first_locked(queue);
  ferry_unlock(&queue->lock);
  return *directive;
}

static void help(struct ferry_work *work, uintptr_t first) {
  running++;
  for (struct directive *directive = (struct directive *)first; directive && run_on_worker(directive);)
    directive = end_elsewhere(directive, true);
  running--;
}

// Regions may sleep, or wait for one that has not started. Beyond the usual number that is told
// from slow work only by a long stall.
uint32_t ferry_workers_for_stall(uint32_t now_running, uint32_t milliseconds) {
  enum { MOST_RUNNING = 256, PATIENCE_FOR_EACH = 30 };
  if (now_running < USUAL_RUNNING) return 1;
  return now_running < MOST_RUNNING && milliseconds >= PATIENCE_FOR_EACH * now_running ? now_running : 0;
}

static uint32_t when_stalled(struct ferry_work *work, uint32_t milliseconds) {
  return ferry_workers_for_stall(running, milliseconds);
}

static void watch_exit(void) {
  if (atexit(ferry_await_queue_at_exit)) ferry_die("out of host memory");
}

struct queue *ferry_own_queue(void) {
  static const struct ferry_work_kind kind = {sizeof(struct queue), claim, help, when_stalled, ferry_await_queue};
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (ferry_queue) return ferry_queue;
  pthread_once(&once, watch_exit);
  return ferry_queue = (struct queue *)ferry_own_work(&kind);
}
