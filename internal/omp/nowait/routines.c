// What a program calls in place of libomp's tasking routines. A wait first runs in place what it would wait for.
#include <string.h>

#include "queue.h"

bool ferry_has_taken_over, ferry_may_read_records;
uintptr_t (*ferry_stack_here)(void *caller);

static void give_back_in_child(void) { ferry_has_taken_over &= !ferry_has_had_work(); }

void ferry_take_over_nowait(bool may_read_records) {
  ferry_has_taken_over = true, ferry_may_read_records = may_read_records;
  pthread_atfork(NULL, NULL, give_back_in_child);
}

struct task *ferry_new_directive(void *ident, int32_t thread, int32_t flags, size_t size, size_t shareds_size,
                                 task_entry *entry, int64_t device) {
  if (!ferry_has_taken_over)
    return __kmpc_omp_target_task_alloc(ident, thread, flags, size, shareds_size, entry, device);
  if (omp_in_final())  // nothing is deferred there
    return __kmpc_omp_task_alloc(ident, thread, flags | TASK_TIED, size, shareds_size, entry);
  struct task *task = __kmpc_omp_task_alloc(ident, thread, flags | TASK_TIED | TASK_UNQUEUED | TASK_DETACHABLE, size,
                                            sizeof(struct directive) + shareds_size, ferry_enter_directive);
  struct directive *directive = task->shareds;
  directive->task = task, directive->entry = entry, directive->site = ferry_site_of((uintptr_t)entry);
  directive->batch = NULL, directive->anchor = NULL, directive->follower = NULL, directive->has_run = false;
  directive->device = omp_get_default_device();
  directive->met_at = ferry_stack_here ? ferry_stack_here(__builtin_return_address(0)) : 0;
  task->shareds = directive + 1;
  return task;
}

// A task whose host tasks may be waiting for this thread. It must not be held up in a directive.
static FERRY_THREAD_LOCAL void *parent_of_host_tasks;

int32_t ferry_submit_task(void *ident, int32_t thread, struct task *task, int32_t count, struct dependence *list,
                          int32_t noalias_count, struct dependence *noalias) {
  if (task->entry != ferry_enter_directive || noalias_count > 0) {  // no compiler passes the second list
    parent_of_host_tasks = __kmpc_omp_get_target_async_handle_ptr(thread);
    return __kmpc_omp_task_with_deps(ident, thread, task, count, list, noalias_count, noalias);
  }
  ferry_queue_depth++;
  ferry_submit_directive(ident, thread, (struct directive *)task->shareds - 1, count, list);
  ferry_queue_depth--;
  return 0;
}

static int32_t submit_independent_task(void *ident, int32_t thread, struct task *task) {
  if (task->entry == ferry_enter_directive) return ferry_submit_task(ident, thread, task, 0, NULL, 0, NULL);
  if (omp_get_num_threads() > 1) parent_of_host_tasks = __kmpc_omp_get_target_async_handle_ptr(thread);
  return __kmpc_omp_task(ident, thread, task);
}

// Those of the current task's directives that a wait is surely for.
struct awaited {
  uint64_t first_number;
  int32_t count;  // of the dependences, if it is only for those
  const struct dependence *dependences;
};

static bool is_awaited(const struct directive *directive, const struct awaited *awaited) {
  for (const struct dependence *theirs = awaited->dependences; theirs < awaited->dependences + awaited->count; theirs++)
    for (int i = 0; i < directive->dependence_count; i++) {
      const struct dependence *ours = &directive->dependences[i];
      if (ours->address && ours->address == theirs->address && (ours->kind | theirs->kind) & DEPENDS_OUT) return true;
    }
  return !awaited->dependences && directive->number >= awaited->first_number;
}

static struct directive *take_awaited_locked(struct batch *batch, const struct awaited *awaited) {
  enum { SEARCHED = 16 };
  struct link *before = NULL, *link = batch->queue->ready.first;
  for (int i = 0; link && i < SEARCHED; i++, before = link, link = link->next) {
    struct directive *directive = (struct directive *)link;
    if (directive->batch != batch || !(directive->site->traits & REACHES_DEVICE) || !is_awaited(directive, awaited))
      continue;
    ferry_take_ready_locked(batch->queue, before);
    ferry_bump(&batch->queue->work.progress);
    return directive;
  }
  return NULL;
}

// What is left goes to workers, once libomp's own wait polls the keeper.
static void run_awaited(int32_t thread, struct awaited awaited) {
  struct queue *queue = ferry_queue;
  if (!queue || !ferry_has_taken_over) return;
  ferry_note_wait(queue);
  if (!queue->batches) return;
  ferry_queue_depth++;
  ferry_lock(&queue->lock);
  struct batch *batch = ferry_find_batch_locked(queue, thread, false);
  while (batch) {
    ferry_retire_locked(batch, thread);
    struct directive *directive = batch->parent == parent_of_host_tasks ? NULL : take_awaited_locked(batch, &awaited);
    if (!directive) break;
    ferry_unlock(&queue->lock);
    announce(queue, !is_brief(directive->site));
    ferry_run_in_place(directive, thread);
    ferry_lock(&queue->lock);
  }
  if (batch) ferry_leave_batch_locked(batch);
  bool has_long = has_long_first_locked(queue);
  ferry_unlock(&queue->lock);
  announce(queue, has_long);
  if (batch) ferry_ring(&ferry_keepers_bell);  // a taskgroup also waits for the keeper, which another thread may have
  ferry_queue_depth--;
}

static void forget_host_tasks(int32_t thread) {
  if (parent_of_host_tasks && parent_of_host_tasks == __kmpc_omp_get_target_async_handle_ptr(thread))
    parent_of_host_tasks = NULL;
}

static int32_t taskwait(void *ident, int32_t thread) {
  run_awaited(thread, (struct awaited){0});
  int32_t result = __kmpc_omp_taskwait(ident, thread);
  forget_host_tasks(thread);
  return result;
}

static void barrier(void *ident, int32_t thread) {
  run_awaited(thread, (struct awaited){0});
  __kmpc_barrier(ident, thread);
  forget_host_tasks(thread);
}

// The thread's newest taskgroup began here. That of a group which ends began no later.
static FERRY_THREAD_LOCAL uint64_t first_in_group;

static void begin_taskgroup(void *ident, int32_t thread) {
  first_in_group = ferry_queue ? ferry_queue->count : 0;
  __kmpc_taskgroup(ident, thread);
}

static void end_taskgroup(void *ident, int32_t thread) {
  run_awaited(thread, (struct awaited){.first_number = first_in_group});
  __kmpc_end_taskgroup(ident, thread);
}

static void wait_for_dependences(void *ident, int32_t thread, int32_t count, struct dependence *list,
                                 int32_t noalias_count, struct dependence *noalias) {
  if (count > 0) run_awaited(thread, (struct awaited){0, count, list});
  __kmpc_omp_wait_deps(ident, thread, count, list, noalias_count, noalias);
}

static void taskwait_for_dependences(void *ident, int32_t thread, int32_t count, struct dependence *list,
                                     int32_t noalias_count, struct dependence *noalias, int32_t has_nowait) {
  if (count > 0 && !has_nowait) run_awaited(thread, (struct awaited){0, count, list});
  __kmpc_omp_taskwait_deps_51(ident, thread, count, list, noalias_count, noalias, has_nowait);
}

const void *ferry_tasking_routine(const char *name) {
  static const struct {
    const char *name;
    const void *code;
  } routines[] = {
      {"__kmpc_omp_target_task_alloc", ferry_new_directive},
      {"__kmpc_omp_task_with_deps", ferry_submit_task},
      {"__kmpc_omp_task", submit_independent_task},
      {"__kmpc_task_reduction_get_th_data", ferry_reduction_item},
      {"__kmpc_omp_taskwait", taskwait},
      {"__kmpc_barrier", barrier},
      {"__kmpc_taskgroup", begin_taskgroup},
      {"__kmpc_end_taskgroup", end_taskgroup},
      {"__kmpc_omp_wait_deps", wait_for_dependences},
      {"__kmpc_omp_taskwait_deps_51", taskwait_for_dependences},
  };
  for (size_t i = 0; ferry_has_taken_over && i < sizeof routines / sizeof *routines; i++)
    if (!strcmp(name, routines[i].name)) return routines[i].code;
  return NULL;
}
