// The dependences of deferred directives, which libomp keeps and ferry reads ahead in.
#include "queue.h"

// libomp gives out a task's node, but has no call for the number of predecessors that it still waits for.
// That is found as the word which counts down in a trial. If none does, a directive
// starts only once its predecessors are retired.
static int count_index;

static int predecessors_of(const struct anchor *anchor) {
  return count_index ? atomic_load((_Atomic int32_t *)anchor->node + count_index) : -1;
}

static struct task *new_anchor_task(void *ident, int32_t thread, task_entry *entry) {
  struct task *task = __kmpc_omp_task_alloc(ident, thread, TASK_TIED | TASK_UNQUEUED | TASK_DETACHABLE, sizeof *task,
                                            sizeof(struct anchor), entry);
  *(struct anchor *)task->shareds = (struct anchor){.event = __kmpc_task_allow_completion_event(ident, thread, task)};
  return task;
}

static void find_count(void) {
  enum { NODE_WORDS = 40 };
  if (!ferry_may_read_records) return;
  static char items[2];
  int32_t thread = __kmpc_global_thread_num(&ferry_nowhere);
  struct dependence list[] = {{(uintptr_t)&items[0], 1, DEPENDS_OUT}, {(uintptr_t)&items[1], 1, DEPENDS_OUT}};
  struct task *tasks[3];
  void *events[3];
  for (int i = 0; i < 3; i++) {  // the last waits for the other two
    tasks[i] = new_anchor_task(&ferry_nowhere, thread, ferry_empty_task);
    events[i] = ((struct anchor *)tasks[i]->shareds)->event;
    __kmpc_omp_task_with_deps(&ferry_nowhere, thread, tasks[i], 1 + i / 2, &list[i % 2], 0, NULL);
  }
  const struct node *first = __kmpc_task_get_depnode(tasks[0]), *last = __kmpc_task_get_depnode(tasks[2]);
  const volatile int32_t *words = (const int32_t *)last;
  bool is_as_known = last->task == tasks[2] && first->successors->node == last && !first->successors->next;
  uint64_t twos = 0;
  for (int i = 0; i < NODE_WORDS; i++) twos |= (uint64_t)(words[i] == 2) << i;
  omp_fulfill_event(events[0]);
  for (int i = 0; i < NODE_WORDS; i++) twos &= ~((uint64_t)(words[i] != 1) << i);
  omp_fulfill_event(events[1]), omp_fulfill_event(events[2]);
  if (is_as_known && __builtin_popcountl(twos) == 1) count_index = __builtin_ctzl(twos);
}

bool ferry_reads_dependences(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_count);
  return count_index;
}

static void start_if_clear_locked(struct anchor *anchor) {
  if (!anchor->is_submitted || anchor->has_started) return;
  if (!anchor->is_released && predecessors_of(anchor) != anchor->cleared) return;
  anchor->has_started = true;
  ferry_make_ready_locked(anchor->first);
}

// libomp calls this on the thread that has ended the last predecessor.
static int32_t enter_anchor(int32_t thread, struct task *task) {
  struct anchor *anchor = task->shareds;
  struct batch *batch = anchor->batch;
  struct queue *queue = batch->queue;
  ferry_lock(&queue->lock);
  bool starts = anchor->is_submitted && !anchor->has_started;
  anchor->is_released = true;
  start_if_clear_locked(anchor);
  bool is_long = starts && !is_brief(anchor->first->site), lacks_keeper = ferry_lacks_keeper_locked(batch);
  ferry_unlock(&queue->lock);
  if (starts) announce(queue, is_long);
  if (lacks_keeper) ferry_start_keeper(batch, thread);
  return 0;
}

// Returns the anchor of a successor, if it belongs to the batch.
static struct anchor *anchor_of(const struct successor *successor, const struct batch *batch) {
  const struct task *task = successor->node->task;
  struct anchor *anchor = task && task->entry == enter_anchor ? task->shareds : NULL;
  return anchor && anchor->batch == batch ? anchor : NULL;
}

static struct successor *successors_of(const struct anchor *anchor) {
  return atomic_load((_Atomic(struct successor *) *)&anchor->node->successors);
}

bool ferry_release_successors_locked(struct directive *directive) {
  struct anchor *anchor = directive->anchor;
  struct batch *batch = directive->batch;
  if (batch->last == directive) batch->last = NULL;
  if (directive->follower) ferry_make_ready_locked(directive->follower);
  if (directive->follower || !anchor) return false;

  push(&batch->ended_anchors, &anchor->link);
  batch->active++, batch->users++;
  if (!count_index) return true;
  // The first may be in the making. Its thread retires this anchor next, which releases it.
  struct successor *successor = successors_of(anchor);
  bool is_awaited = successor && !successor->node->task;
  for (anchor->told = successor = is_awaited ? successor->next : successor; successor; successor = successor->next) {
    struct anchor *next = anchor_of(successor, batch);
    if (next) next->cleared++, start_if_clear_locked(next);
    is_awaited |= !next;
  }
  return is_awaited;
}

// An anchor that has started early is released by the retiring of an earlier one, perhaps on another thread.
static struct anchor *take_retiring_locked(struct batch *batch) {
  struct anchor *anchor = (struct anchor *)batch->ended_anchors.first;
  if (!anchor || !anchor->is_released) return NULL;
  for (struct successor *successor = anchor->told; successor; successor = successor->next) {
    struct anchor *next = anchor_of(successor, batch);
    if (next) next->cleared--;
  }
  return pop(&batch->ended_anchors);
}

void ferry_retire_locked(struct batch *batch, int32_t thread) {
  while (batch->ended.first || batch->ended_anchors.first) {
    struct directive *directive = pop(&batch->ended);
    struct anchor *anchor = directive ? NULL : take_retiring_locked(batch);
    if (!directive && !anchor) return;
    ferry_unlock(&batch->queue->lock);
    if (directive)
      __kmpc_omp_task(&ferry_nowhere, thread, directive->task);
    else
      omp_fulfill_event(anchor->event);
    ferry_lock(&batch->queue->lock);
    batch->active--;
    ferry_leave_batch_locked(batch);
  }
}

// The next of a chain needs no anchor of its own, if no task has come between.
static bool follows_last_locked(const struct directive *directive) {
  const struct directive *last = directive->batch->last;
  if (!count_index || !last || last->dependence_count != directive->dependence_count) return false;
  bool writes = false;
  for (int i = 0; i < last->dependence_count; i++) {
    const struct dependence *ours = &directive->dependences[i], *theirs = &last->dependences[i];
    if (ours->address != theirs->address || ours->kind != theirs->kind) return false;
    writes |= ours->address && ours->kind & DEPENDS_OUT;
  }
  return writes && !successors_of(last->anchor);
}

static void keep_dependences(struct directive *directive, int32_t count, struct dependence *list) {
  directive->dependence_count = count <= KEPT_DEPENDENCES ? count : 0;
  for (int i = 0; i < count; i++) {
    // libomp excludes only the tasks that it has queued. To run them in order excludes them too.
    if (list[i].kind == DEPENDS_EXCLUSIVELY) list[i].kind = DEPENDS_IN | DEPENDS_OUT;
    if (i < directive->dependence_count) directive->dependences[i] = list[i];
  }
}

static void anchor_locked(void *ident, int32_t thread, struct directive *directive, int32_t count,
                          struct dependence *list) {
  struct batch *batch = directive->batch;
  if (follows_last_locked(directive)) {
    directive->anchor = batch->last->anchor;
    batch->last = batch->last->follower = directive;
    return;
  }
  ferry_unlock(&batch->queue->lock);
  ferry_reads_dependences();
  struct task *task = new_anchor_task(ident, thread, enter_anchor);
  struct anchor *anchor = directive->anchor = task->shareds;
  anchor->batch = batch, anchor->first = directive;
  __kmpc_omp_task_with_deps(ident, thread, task, count, list, 0, NULL);
  anchor->node = __kmpc_task_get_depnode(task);
  ferry_lock(&batch->queue->lock);
  anchor->is_submitted = true, batch->last = directive;
  start_if_clear_locked(anchor);
}

void ferry_submit_directive(void *ident, int32_t thread, struct directive *directive, int32_t count,
                            struct dependence *list) {
  struct queue *queue = ferry_own_queue();
  struct ferry_site *site = directive->site;
  if (!queue->first_site) {
    queue->first_site = site, queue->first_time = ferry_now();
    queue->has_leisure = !site->leisure || site->leisure > BRIEF;
  }
  directive->number = queue->count++;
  keep_dependences(directive, count, list);

  ferry_lock(&queue->lock);
  struct batch *batch = directive->batch = ferry_find_batch_locked(queue, thread, true);
  batch->users++;  // one for the directive, and one for this call
  if (count > 0)
    anchor_locked(ident, thread, directive, count, list);
  else
    ferry_make_ready_locked(directive);
  ferry_retire_locked(batch, thread);
  bool lacks_keeper = ferry_lacks_keeper_locked(batch);
  ferry_leave_batch_locked(batch);
  ferry_unlock(&queue->lock);

  bool is_workers = !(site->traits & REACHES_DEVICE) || (queue->has_leisure && !is_brief(site));
  uint64_t began = is_workers ? ferry_now() : 0;
  announce(queue, is_workers);
  if (is_workers) queue->first_time += ferry_now() - began;  // a wake-up is not the program's leisure
  if (lacks_keeper) ferry_start_keeper(batch, thread);
}
