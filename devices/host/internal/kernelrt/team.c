// Parallel regions.
#include <stdarg.h>
#include <stdlib.h>

#include "libomp.h"

void ferry_call_body(const struct body *body, int32_t thread, int32_t number) {
  uint64_t words[body->count + 2];
  words[0] = (uintptr_t)&thread, words[1] = (uintptr_t)&number;
  for (size_t i = 0; i < body->count; i++) {
    words[i + 2] = body->args[i];
    __asm__("");  // for a few words, this loop is quicker than the memcpy that it would become
  }
  ferry_call_words(body->code, words, body->count + 2);
}

static inline void begin_thread(struct task *task, const struct task *parent, struct crew *team, int number) {
  begin_task(task, &parent->controls, parent->group);
  task->parent = parent, task->level = parent->level + 1, task->active_level = parent->active_level;
  if (team) task->team = team, task->number = number, task->size = (int)team->size, task->active_level++;
  int threads = threads_at_level(parent->group, task->level);
  if (threads) task->controls.threads = threads;
}

static void run_thread(struct crew *team, uint32_t number) {
  struct task task, *outer_task = ferry_task;
  struct group *outer_group = ferry_group;
  begin_thread(&task, team->parent, team, (int)number);
  ferry_task = &task, ferry_group = task.group;
  ferry_call_body(&team->body, 0, (int32_t)number);
  ferry_task = outer_task, ferry_group = outer_group;
  end_member(team, task.has_reduced);
}

static int count_threads(const struct task *task, int asked) {
  if (task->active_level >= task->controls.active_levels) return 1;
  int room = task->group->thread_limit;
  if (task->group->is_team && asked > room && asked > MODEST_SIZE) asked = 0;
  for (const struct task *outer = task; outer && task->active_level; outer = outer->parent) room /= outer->size;
  return least(asked > 0 ? asked : task->controls.threads, most(room, 1));
}

// clang passes the num_threads of a region's only parallel construct as if it were the region's
// thread limit, which would leave none for a nested one.
static void drop_false_limit(struct group *group, int asked) {
  const struct ferry_launch *launch = group->launch;
  if (asked == group->thread_limit && launch->teams == 1 && !group->is_team)
    group->thread_limit = ferry_devices[launch->device].initial.thread_limit;
}

void ferry_fork_team(const struct body *body, int asked) {
  struct task *parent = ferry_task;
  if (parent && parent->level == 0) drop_false_limit(parent->group, asked);
  if (!parent) {
    ferry_fork_team_on_libomp(body, asked);
    return;
  }
  int threads = count_threads(parent, asked);
  if (threads == 1) {
    struct task task;
    begin_thread(&task, parent, NULL, 0);
    ferry_task = &task;
    ferry_call_body(body, 0, 0);
    ferry_task = parent;
    return;
  }
  const struct ferry_launch *launch = parent->group->launch;
  struct crew team;
  team.size = threads, team.run_member = run_thread, team.body = *body, team.parent = parent;
  // To gather threads for each of a GPU's many teams would take longer than their work.
  team.has_asked_size = asked > 0 && parent->group->count <= MODEST_SIZE;
  ferry_run_crew(&team, launch->trips);
  if (team.has_gathered && asked <= 0) note_of_kernel(launch, GATHERS_THREADS);
}

// The clause of the thread's next region. It is kept here for the threads that libomp serves too.
static FERRY_THREAD_LOCAL int asked_threads;

static void push_threads(void *ident, int32_t thread, int32_t count) { asked_threads = count; }

static int take_asked_threads(void) {
  int asked = asked_threads;
  asked_threads = 0;
  return asked;
}

static void fork_call(void *ident, int32_t count, uintptr_t code, ...) {
  BODY_FROM_ARGUMENTS(body, code, count, code);
  ferry_fork_team(&body, take_asked_threads());
}

static void fork_call_if(void *ident, int32_t count, uintptr_t code, int32_t condition, void *argument) {
  int asked = take_asked_threads();
  ferry_fork_team(&(struct body){code, &(uint64_t){(uintptr_t)argument}, argument != NULL}, condition ? asked : 1);
}

// The compiler calls the body of a region whose if clause is false itself, between these two.
static void begin_serial(void *ident, int32_t thread) {
  asked_threads = 0;
  if (!ferry_task) {
    ferry_libomp.__kmpc_serialized_parallel(ident, thread);
    return;
  }
  struct task *task = ferry_allocate(sizeof *task);
  begin_thread(task, ferry_task, NULL, 0);
  ferry_task = task;
}

static void end_serial(void) {
  struct task *task = ferry_task;
  ferry_task = (struct task *)task->parent;
  free(task);
}

static int nothing(void) { return 0; }

const struct routine ferry_team_routines[] = {
    {"__kmpc_fork_call", fork_call, ANYWHERE, FERRY_FORKS_THREADS},
    {"__kmpc_fork_call_if", fork_call_if, ANYWHERE, FERRY_FORKS_THREADS},
    {"__kmpc_push_num_threads", push_threads, ANYWHERE, 0},
    {"__kmpc_push_num_threads_strict", push_threads, ANYWHERE, 0},
    {"__kmpc_serialized_parallel", begin_serial, ANYWHERE, 0},
    {"__kmpc_end_serialized_parallel", end_serial, IN_OWN_TASK, 0},
    {"__kmpc_push_proc_bind", nothing, ANYWHERE, 0},
    {"__kmpc_global_thread_num", nothing, IN_OWN_TASK, 0},
    // An image that makes tasks runs on libomp, so there are none to wait for.
    {"__kmpc_omp_taskwait", nothing, IN_OWN_TASK, 0},
    {"__kmpc_omp_taskyield", nothing, IN_OWN_TASK, 0},
    {"__kmpc_taskgroup", nothing, IN_OWN_TASK, 0},
    {"__kmpc_end_taskgroup", nothing, IN_OWN_TASK, 0},
    {"__kmpc_for_static_fini", nothing, ANYWHERE, 0},
    {"__kmpc_dispatch_deinit", nothing, IN_OWN_TASK, 0},
    {"__kmpc_end_single", nothing, IN_OWN_TASK, 0},
    {"__kmpc_end_master", nothing, IN_OWN_TASK, 0},
    {"__kmpc_end_masked", nothing, IN_OWN_TASK, 0},
    {"__kmpc_end_ordered", nothing, IN_OWN_TASK, 0},
    {0},
};
