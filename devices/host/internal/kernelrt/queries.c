// The controls of a device, and the routines that read and set them.
#include <limits.h>

#include "task.h"

// This is the host's. A Go program links this file without libomp.
__attribute__((weak)) uintptr_t omp_get_default_allocator(void);

struct device ferry_devices[FERRY_MAX_DEVICES];

void ferry_set_controls(int number, const struct ferry_controls *set) {
  struct device *device = &ferry_devices[number];
  device->initial = (struct controls){
      .threads = set->threads[0] ? set->threads[0] : ferry_core_count(),
      .thread_limit = set->thread_limit ? set->thread_limit : INT_MAX,
      .active_levels = set->active_levels,
      .schedule = set->schedule,
      .chunk = set->chunk,
      .is_dynamic = set->dynamic,
      .allocator = set->allocator,
  };
  if (!set->allocator && omp_get_default_allocator) device->initial.allocator = omp_get_default_allocator();
  for (int level = 0; level < FERRY_MAX_LEVELS; level++) device->threads_by_level[level] = set->threads[level];
  device->teams = set->teams;
  device->teams_thread_limit = set->teams_thread_limit;
}

static struct device *device(void) { return &ferry_devices[current_group()->launch->device]; }
static struct controls *controls(void) { return &ferry_task->controls; }

static int get_team_num(void) { return current_group()->number; }
static int get_num_teams(void) { return current_group()->count; }
static int get_max_teams(void) { return device()->teams; }
static int get_teams_thread_limit(void) { return device()->teams_thread_limit; }
static int get_thread_limit(void) { return current_group()->thread_limit; }

static void set_num_teams(int teams) {
  if (teams > 0) device()->teams = teams;
}

static void set_teams_thread_limit(int limit) {
  if (limit > 0) device()->teams_thread_limit = limit;
}

static int get_thread_num(void) { return ferry_task->number; }
static int get_num_threads(void) { return ferry_task->size; }
static int get_level(void) { return ferry_task->level; }
static int get_active_level(void) { return ferry_task->active_level; }
static int in_parallel(void) { return ferry_task->active_level > 0; }

static const struct task *ancestor(int level) {
  const struct task *task = ferry_task;
  while (task && task->level != level) task = task->parent;
  return task;
}

static int get_ancestor_thread_num(int level) { return ancestor(level) ? ancestor(level)->number : -1; }
static int get_team_size(int level) { return ancestor(level) ? ancestor(level)->size : -1; }

static int get_max_threads(void) { return controls()->threads; }
static void set_num_threads(int threads) { controls()->threads = most(threads, 1); }
static int get_dynamic(void) { return controls()->is_dynamic; }
static void set_dynamic(int is_dynamic) { controls()->is_dynamic = is_dynamic; }
static int get_max_active_levels(void) { return controls()->active_levels; }
static int get_nested(void) { return controls()->active_levels > 1; }

static void set_max_active_levels(int levels) {
  if (levels >= 0) controls()->active_levels = levels;
}

static void set_nested(int is_nested) {
  if (!is_nested || !get_nested()) controls()->active_levels = is_nested ? INT_MAX : 1;
}

static void get_schedule(int *kind, int *chunk) { *kind = controls()->schedule, *chunk = controls()->chunk; }

static void set_schedule(int kind, int chunk) {
  enum { STATIC = 1, KIND_BITS = 0xff };
  controls()->schedule = kind, controls()->chunk = chunk > 0 ? chunk : (kind & KIND_BITS) != STATIC;
}

static uintptr_t get_default_allocator(void) { return controls()->allocator; }

static void set_default_allocator(uintptr_t allocator) {
  if (allocator) controls()->allocator = allocator;
}

static int zero(void) { return 0; }

#define QUERY(NAME, PLACE, TRAITS) {"omp_" #NAME, NAME, PLACE, TRAITS}

const struct routine ferry_query_routines[] = {
    QUERY(get_team_num, ANYWHERE, FERRY_ASKS_OF_TEAMS),
    QUERY(get_num_teams, ANYWHERE, FERRY_ASKS_OF_TEAMS),
    QUERY(get_max_teams, ANYWHERE, 0),
    QUERY(set_num_teams, ANYWHERE, 0),
    QUERY(get_teams_thread_limit, ANYWHERE, 0),
    QUERY(set_teams_thread_limit, ANYWHERE, 0),
    QUERY(get_thread_limit, ANYWHERE, 0),
    QUERY(get_thread_num, IN_OWN_TASK, FERRY_ASKS_OF_THREADS),
    QUERY(get_num_threads, IN_OWN_TASK, FERRY_ASKS_OF_THREADS),
    QUERY(get_ancestor_thread_num, IN_OWN_TASK, FERRY_ASKS_OF_THREADS),
    QUERY(get_team_size, IN_OWN_TASK, FERRY_ASKS_OF_THREADS),
    QUERY(in_parallel, IN_OWN_TASK, FERRY_ASKS_OF_THREADS),
    QUERY(get_active_level, IN_OWN_TASK, FERRY_ASKS_OF_THREADS),
    QUERY(get_level, IN_OWN_TASK, 0),
    QUERY(get_max_threads, IN_OWN_TASK, 0),
    QUERY(set_num_threads, IN_OWN_TASK, 0),
    QUERY(get_dynamic, IN_OWN_TASK, 0),
    QUERY(set_dynamic, IN_OWN_TASK, 0),
    QUERY(get_max_active_levels, IN_OWN_TASK, 0),
    QUERY(set_max_active_levels, IN_OWN_TASK, 0),
    QUERY(get_nested, IN_OWN_TASK, 0),
    QUERY(set_nested, IN_OWN_TASK, 0),
    QUERY(get_schedule, IN_OWN_TASK, 0),
    QUERY(set_schedule, IN_OWN_TASK, 0),
    QUERY(get_default_allocator, IN_OWN_TASK, 0),
    QUERY(set_default_allocator, IN_OWN_TASK, 0),
    {"omp_get_num_procs", ferry_core_count, ANYWHERE, 0},
    {"omp_get_proc_bind", zero, ANYWHERE, 0},
    {"omp_get_num_places", zero, ANYWHERE, 0},
    // A kernel may not call these, and must not end the threads that run it.
    {"omp_pause_resource", zero, ANYWHERE, 0},
    {"omp_pause_resource_all", zero, ANYWHERE, 0},
    {"omp_in_final", zero, IN_OWN_TASK, 0},
    {"omp_in_explicit_task", zero, IN_OWN_TASK, 0},
    {0},
};
