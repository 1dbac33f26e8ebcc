// What a program calls in place of libomp's tasking routines, whoever runs its other deferred directives.
//
// For a thread without streams each is a test and a jump. It must stay a jump, as tools are told the return address.
#include <string.h>

#include "graph.h"

static struct {
  __typeof__(__kmpc_omp_target_task_alloc) *new_directive;
  __typeof__(__kmpc_omp_task_with_deps) *submit;
  __typeof__(__kmpc_omp_task) *submit_independent;
  __typeof__(__kmpc_omp_taskwait) *taskwait;
  __typeof__(__kmpc_barrier) *barrier;
  __typeof__(__kmpc_taskgroup) *begin_taskgroup, *end_taskgroup;
  __typeof__(__kmpc_omp_wait_deps) *wait_for_dependences;
  __typeof__(__kmpc_omp_taskwait_deps_51) *taskwait_for_dependences;
} plain = {
    __kmpc_omp_target_task_alloc,
    __kmpc_omp_task_with_deps,
    __kmpc_omp_task,
    __kmpc_omp_taskwait,
    __kmpc_barrier,
    __kmpc_taskgroup,
    __kmpc_end_taskgroup,
    __kmpc_omp_wait_deps,
    __kmpc_omp_taskwait_deps_51,
};

static FERRY_THREAD_LOCAL int open_taskgroups;

struct task *ferry_route_directive(void *ident, int32_t thread, int32_t flags, size_t size, size_t shareds_size,
                                   task_entry *entry, int64_t device) {
  if (!ferry_submitter.stream) return plain.new_directive(ident, thread, flags, size, shareds_size, entry, device);
  return ferry_new_streamed(ident, flags, size, shareds_size, entry, __builtin_return_address(0));
}

static int32_t submit_streamed(void *ident, int32_t thread, struct task *task, int32_t count, struct dependence *list) {
  if (count > 0) plain.wait_for_dependences(ident, thread, count, list, 0, NULL);
  ferry_submit_streamed(thread, task, count, list, open_taskgroups > 0 || omp_get_level() > 0 || omp_in_final());
  return 0;
}

// No compiler passes the second list.
int32_t ferry_route_task(void *ident, int32_t thread, struct task *task, int32_t count, struct dependence *list,
                         int32_t noalias_count, struct dependence *noalias) {
  if (task->entry == ferry_streamed_entry) return submit_streamed(ident, thread, task, count, list);
  if (ferry_submitter.unawaited) ferry_await_streamed(count, list);
  return plain.submit(ident, thread, task, count, list, noalias_count, noalias);
}

static int32_t submit_independent(void *ident, int32_t thread, struct task *task) {
  if (task->entry == ferry_streamed_entry) return submit_streamed(ident, thread, task, 0, NULL);
  return plain.submit_independent(ident, thread, task);
}

// In a parallel region the stand-ins see to it.
static void await_own_outside_teams(void) {
  if (ferry_submitter.unawaited && omp_get_level() == 0) ferry_await_own();
}

static int32_t taskwait(void *ident, int32_t thread) {
  await_own_outside_teams();
  return plain.taskwait(ident, thread);
}

static void barrier(void *ident, int32_t thread) {
  await_own_outside_teams();
  plain.barrier(ident, thread);
}

static void begin_taskgroup(void *ident, int32_t thread) {
  open_taskgroups++;
  plain.begin_taskgroup(ident, thread);
}

static void end_taskgroup(void *ident, int32_t thread) {
  open_taskgroups -= open_taskgroups > 0;  // an untied task may have begun it on another thread
  plain.end_taskgroup(ident, thread);
}

static void wait_for_dependences(void *ident, int32_t thread, int32_t count, struct dependence *list,
                                 int32_t noalias_count, struct dependence *noalias) {
  if (ferry_submitter.unawaited) ferry_await_streamed(count, list);
  plain.wait_for_dependences(ident, thread, count, list, noalias_count, noalias);
}

static void taskwait_for_dependences(void *ident, int32_t thread, int32_t count, struct dependence *list,
                                     int32_t noalias_count, struct dependence *noalias, int32_t has_nowait) {
  if (ferry_submitter.unawaited) ferry_await_streamed(count, list);
  plain.taskwait_for_dependences(ident, thread, count, list, noalias_count, noalias, has_nowait);
}

static const struct routine {
  const char *name;
  const void *code;
  void *plain;  // the field that has the next in line, or null
} routines[] = {
    {"__kmpc_omp_target_task_alloc", ferry_route_directive, &plain.new_directive},
    {"__kmpc_omp_task_with_deps", ferry_route_task, &plain.submit},
    {"__kmpc_omp_task", submit_independent, &plain.submit_independent},
    {"__kmpc_task_reduction_get_th_data", ferry_reduction_item, NULL},
    {"__kmpc_omp_taskwait", taskwait, &plain.taskwait},
    {"__kmpc_barrier", barrier, &plain.barrier},
    {"__kmpc_taskgroup", begin_taskgroup, &plain.begin_taskgroup},
    {"__kmpc_end_taskgroup", end_taskgroup, &plain.end_taskgroup},
    {"__kmpc_omp_wait_deps", wait_for_dependences, &plain.wait_for_dependences},
    {"__kmpc_omp_taskwait_deps_51", taskwait_for_dependences, &plain.taskwait_for_dependences},
};
enum { ROUTINE_COUNT = sizeof routines / sizeof *routines };

void ferry_put_streams_before(const void *(*plain_routine)(const char *name)) {
  for (const struct routine *routine = routines; routine < routines + ROUTINE_COUNT; routine++) {
    const void *code = plain_routine(routine->name);
    if (code && routine->plain) memcpy(routine->plain, &code, sizeof code);
  }
}

const void *ferry_streams_routine(const char *name) {
  for (const struct routine *routine = routines; routine < routines + ROUTINE_COUNT; routine++)
    if (!strcmp(name, routine->name)) return routine->code;
  return NULL;
}
