// While a task's slot holds a handle, libomp puts the task back in its queue and asks
// __tgt_target_nowait_query about it. So a keeper gets the use of any thread of the team that waits.
#include "queue.h"

bool ferry_lacks_keeper_locked(struct batch *batch) {
  if (batch->has_keeper || !batch->active) return false;
  batch->users++;
  return batch->has_keeper = true;
}

static int32_t enter_keeper(int32_t thread, struct task *task) {
  *__kmpc_omp_get_target_async_handle_ptr(thread) = *(struct batch **)task->shareds;
  return 0;
}

// In a team it is a grandchild, so that no taskwait needs to wait for the thread that has it. For
// a lone thread it is a child, as libomp would then never free the task between.
void ferry_start_keeper(struct batch *batch, int32_t thread) {
  struct task *frame = omp_get_num_threads() > 1 ? ferry_new_frame(thread) : NULL;
  if (frame) __kmpc_omp_task_begin_if0(&ferry_nowhere, thread, frame);
  // libomp reads the slot of a detached task just after another thread may have freed it. A
  // keeper is of a larger size, so that it is never made in that memory.
  enum { APART_FROM_ANCHORS = 1024 };
  struct task *task = __kmpc_omp_task_alloc(&ferry_nowhere, thread, TASK_UNQUEUED | TASK_DETACHABLE, sizeof *task,
                                            APART_FROM_ANCHORS, enter_keeper);
  *(struct batch **)task->shareds = batch;
  batch->poller = -1, batch->quiet_since = 0;
  __kmpc_omp_task(&ferry_nowhere, thread, task);
  if (frame) __kmpc_omp_task_complete_if0(&ferry_nowhere, thread, frame);
}

// The keeper goes back on top of the thread's tasks, so those beneath it run from here. Reports whether any seems to
// have.
static bool run_host_tasks(struct batch *batch, int32_t thread) {
  enum { TRIES = 16, NONE_RAN = 2 * FERRY_MICROSECOND };
  if (omp_get_num_threads() == 1) return false;
  // A thread that has never queued a task gives the keeper to another, which may count as having left the barrier.
  if (batch->poller != thread) __kmpc_omp_task(&ferry_nowhere, batch->poller = thread, ferry_new_frame(thread));
  uint64_t began = ferry_now();
  for (int i = 0; i < TRIES; i++) __kmpc_omp_taskyield(&ferry_nowhere, thread, 0);
  return ferry_now() - began > NONE_RAN;
}

static bool has_work_for_team_locked(const struct batch *batch) {
  return batch->ended.first || batch->ended_anchors.first || batch->for_team.first || !batch->active;
}

// libomp would spin. The naps grow with the wait, but stay short, as nothing rings for a new host task.
static void nap(struct batch *batch) {
  enum { SHORTEST = 50, LONGEST = 2000, SHARE_OF_WAIT = 8 };  // microseconds
  struct queue *queue = batch->queue;
  if (!batch->quiet_since) batch->quiet_since = ferry_now();
  uint64_t waited = ferry_now() - batch->quiet_since, length = SHORTEST + waited / FERRY_MICROSECOND / SHARE_OF_WAIT;
  if (waited < BRIEF && !ferry_is_crowded()) {
    for (uint32_t turn = 0; turn < 64; turn++) ferry_spin(batch->quiet_since, turn);
    return;
  }
  queue->bell.sleepers++;
  uint32_t rings = queue->bell.rings;
  ferry_lock(&queue->lock);
  bool has_work = has_work_for_team_locked(batch);
  ferry_unlock(&queue->lock);
  if (!has_work) ferry_sleep_on(&queue->bell.rings, rings, length < LONGEST ? (long)length : LONGEST);
  queue->bell.sleepers--;
}

// True on a thread that has called exit from within a directive or a wait, which will never end.
static FERRY_THREAD_LOCAL bool has_abandoned_queue;

void ferry_poll_keeper(void **slot) {
  struct batch *batch = *slot;
  struct queue *queue = batch->queue;
  if (has_abandoned_queue) {
    *slot = NULL;
    return;
  }
  ferry_queue_depth++;
  if (queue == ferry_queue) ferry_note_wait(queue);
  int32_t thread = __kmpc_global_thread_num(&ferry_nowhere);
  ferry_lock(&queue->lock);
  bool had_work = has_work_for_team_locked(batch);
  for (struct directive *directive; (directive = pop(&batch->for_team)); ferry_lock(&queue->lock)) {
    ferry_unlock(&queue->lock);
    ferry_run_in_place(directive, thread);
  }
  ferry_retire_locked(batch, thread);
  if (!batch->active) {
    *slot = NULL, batch->has_keeper = false;
    ferry_leave_batch_locked(batch);
  }
  ferry_unlock(&queue->lock);

  // This wait may not be for the ready directives, so they must not run here.
  if (queue->work.waiting) ferry_offer_work(&queue->work, FERRY_SHARED);
  if (*slot && (run_host_tasks(batch, thread) || had_work))
    batch->quiet_since = 0;
  else if (*slot)
    nap(batch);
  ferry_queue_depth--;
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
    while (is_running_any(queue)) ferry_sleep_on(&queue->bell.rings, queue->bell.rings, MILLISECOND);
  }
  ferry_queue = NULL;
}

void ferry_await_queue_at_exit(void) {
  if (ferry_queue) ferry_await_queue(&ferry_queue->work);
}
