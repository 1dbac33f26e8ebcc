// A keeper is a task that stays in libomp's queues while its batch is active. So it gets the use of any thread
// of the team that waits, and no barrier ends before it does.
#include <unistd.h>

#include "queue.h"

struct ferry_bell ferry_keepers_bell;

bool ferry_lacks_keeper_locked(struct batch *batch) {
  if (batch->has_keeper || !batch->active) return false;
  batch->users++;
  return batch->has_keeper = true;
}

// Polls on this thread: all so far, and those that it is within.
static FERRY_THREAD_LOCAL unsigned polls, poll_depth;
static FERRY_THREAD_LOCAL bool was_busy;  // in the outermost of those
// True on a thread that has called exit from within a directive or a wait, which will never end.
static FERRY_THREAD_LOCAL bool has_abandoned_queue;

// A keeper goes back on top of the thread's tasks, so those beneath it run from here. If the next is another
// keeper, that one goes on. libomp does not say whether it has run a task, but the time shows it.
static void run_host_tasks(int32_t thread) {
  enum { TRIES = 16, NONE_RAN = 2 * FERRY_MICROSECOND, DEEPEST = 32 };
  if (omp_get_num_threads() == 1 || poll_depth > DEEPEST) return;
  uint64_t began = ferry_now();
  unsigned before = polls;
  for (int i = 0; i < TRIES && polls == before; i++) __kmpc_omp_taskyield(&ferry_nowhere, thread, 0);
  was_busy |= polls == before && ferry_now() - began > NONE_RAN;
}

static bool has_work_for_team_locked(const struct batch *batch) {
  return batch->ended.first || batch->ended_anchors.first || batch->for_team.first || !batch->active;
}

// libomp would spin. The naps grow with the wait, but stay short, as nothing rings for a new host task.
static void nap(struct batch *batch, uint32_t rings) {
  enum { SHORTEST = 50, LONGEST = 2000, SHARE_OF_WAIT = 8, TURNS = 64 };  // the first two in microseconds
  if (!batch->quiet_since) batch->quiet_since = ferry_now();
  uint64_t waited = ferry_now() - batch->quiet_since, length = SHORTEST + waited / FERRY_MICROSECOND / SHARE_OF_WAIT;
  if (waited < BRIEF && !ferry_is_crowded()) {
    for (uint32_t turn = 0; turn < TURNS && ferry_keepers_bell.rings == rings; turn++)
      ferry_spin(batch->quiet_since, turn);
    return;
  }
  ferry_keepers_bell.sleepers++;
  ferry_sleep_on(&ferry_keepers_bell.rings, rings, length < LONGEST ? (long)length : LONGEST);
  ferry_keepers_bell.sleepers--;
}

// Does what only a thread of the team can, and reports whether the keeper is still needed.
static bool serve_batch(struct batch *batch, int32_t thread) {
  struct queue *queue = batch->queue;
  if (queue == ferry_queue) ferry_note_wait(queue);
  ferry_lock(&queue->lock);
  was_busy |= has_work_for_team_locked(batch);
  for (struct directive *directive; (directive = pop(&batch->for_team)); ferry_lock(&queue->lock)) {
    ferry_unlock(&queue->lock);
    ferry_run_in_place(directive, thread);
  }
  ferry_retire_locked(batch, thread);
  bool is_needed = batch->has_keeper = batch->active > 0;
  if (!is_needed) ferry_leave_batch_locked(batch);
  ferry_unlock(&queue->lock);
  // This wait may not be for the ready directives, so they must not run here.
  announce(queue, true);
  return is_needed;
}

static bool poll(struct batch *batch, int32_t thread) {
  if (has_abandoned_queue) return false;
  uint32_t rings = ferry_keepers_bell.rings;
  ferry_queue_depth++, polls++;
  if (poll_depth++ == 0) was_busy = false;
  bool is_needed = serve_batch(batch, thread);
  if (is_needed) run_host_tasks(thread);
  if (is_needed && was_busy) batch->quiet_since = 0;
  if (is_needed && !was_busy && poll_depth == 1) nap(batch, rings);
  ferry_queue_depth--, poll_depth--;
  return is_needed;
}

static FERRY_THREAD_LOCAL struct task *being_queued;

static void queue_keeper(struct task *keeper, int32_t thread) {
  being_queued = keeper;
  __kmpc_omp_task(&ferry_nowhere, thread, keeper);
  being_queued = NULL;
}

// As an untied task it queues itself again. libomp does not queue the task of a lone thread, or one beyond its limit,
// but runs it at once. Then a handle in its slot makes libomp queue it after all, and ask __tgt_target_nowait_query.
static int32_t enter_keeper(int32_t thread, struct task *keeper) {
  struct batch *batch = *(struct batch **)keeper->shareds;
  if (being_queued == keeper)
    *__kmpc_omp_get_target_async_handle_ptr(thread) = batch;
  else if (poll(batch, thread))
    queue_keeper(keeper, thread);
  return 0;
}

// libomp reads the slot of a detached task just after another thread may have freed it. A
// keeper is of a larger size, so that it is never made in an anchor's memory.
static void new_keeper(struct batch *batch, int32_t thread) {
  enum { APART_FROM_ANCHORS = 1024 };
  struct task *keeper =
      __kmpc_omp_task_alloc(&ferry_nowhere, thread, TASK_DETACHABLE, sizeof *keeper, APART_FROM_ANCHORS, enter_keeper);
  *(struct batch **)keeper->shareds = batch;
  queue_keeper(keeper, thread);
}

// In a team, libomp passes a task with a handle to the next thread, which may count as having left the barrier.
void ferry_poll_keeper(void **slot) {
  struct batch *batch = *slot;
  int32_t thread = __kmpc_global_thread_num(&ferry_nowhere);
  bool is_needed = poll(batch, thread), is_in_team = omp_get_num_threads() > 1;
  if (!is_needed || is_in_team) *slot = NULL;
  if (is_needed && is_in_team) new_keeper(batch, thread);
}

// In a team it is a grandchild, so that no taskwait needs to wait for the thread that has it. For
// a lone thread it is a child, as libomp would then never free the task between.
void ferry_start_keeper(struct batch *batch, int32_t thread) {
  struct task *frame = omp_get_num_threads() > 1 ? ferry_new_frame(thread) : NULL;
  batch->quiet_since = 0;
  if (frame) __kmpc_omp_task_begin_if0(&ferry_nowhere, thread, frame);
  new_keeper(batch, thread);
  if (frame) __kmpc_omp_task_complete_if0(&ferry_nowhere, thread, frame);
}

static bool is_running_any(struct queue *queue) {
  bool any = false;
  ferry_lock(&queue->lock);
  for (const struct batch *batch = queue->batches; batch; batch = batch->next) any |= !has_work_for_team_locked(batch);
  ferry_unlock(&queue->lock);
  return any;
}

// libomp too waits for the tasks of a thread that ends, but under a lock that a new worker needs.
void ferry_await_queue(struct ferry_work *work) {
  enum { MILLISECOND = 1000 };
  struct queue *queue = (struct queue *)work;
  if (ferry_queue_depth > 0) has_abandoned_queue = true;
  if (queue->batches && !has_abandoned_queue && ferry_has_taken_over && omp_get_level() == 0) {
    __kmpc_omp_taskwait(&ferry_nowhere, __kmpc_global_thread_num(&ferry_nowhere));
    while (is_running_any(queue)) usleep(MILLISECOND);
  }
  ferry_queue = NULL;
}

void ferry_await_queue_at_exit(void) {
  if (ferry_queue) ferry_await_queue(&ferry_queue->work);
}
