// The start of a kernel, and its teams.
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

#include "libomp.h"

// These are the host's. A Go program links this file without libomp.
__attribute__((weak)) int omp_get_num_threads(void), omp_get_level(void);

FERRY_THREAD_LOCAL struct task *ferry_task;
FERRY_THREAD_LOCAL struct group *ferry_group;

struct group *ferry_lone_group(void) {
  static const struct ferry_launch launch;
  static struct task initial;
  static struct group group = {.launch = &launch, .count = 1, .thread_limit = INT_MAX, .initial = &initial};
  return &group;
}

void ferry_begin_lone_task(int device) {
  if (ferry_libomp.__kmpc_fork_call) return;
  ferry_task = ferry_allocate(sizeof *ferry_task);
  begin_task(ferry_task, &ferry_devices[device].initial, ferry_lone_group());
}

void ferry_end_lone_task(void) {
  free(ferry_task);
  ferry_task = NULL;
}

// Runs the initial task of a group: a body, or the kernel itself if that is null.
static inline void run_initial_task(struct group *group, const struct controls *controls, const struct body *body) {
  const struct ferry_launch *launch = group->launch;
  bool is_on_libomp = launch->traits & FERRY_NEEDS_LIBOMP;
  struct task task, *outer_task = ferry_task;
  struct group *outer_group = ferry_group;
  begin_task(&task, controls, group);
  group->initial = &task, group->thread_limit = controls->thread_limit;
  if (launch->team_bytes) group->memory = ferry_allocate(launch->team_bytes);
  ferry_task = is_on_libomp ? NULL : &task, ferry_group = group;

  if (is_on_libomp) ferry_begin_on_libomp(controls);
  if (body && body->code != launch->entry)
    ferry_call_body(body, is_on_libomp ? ferry_libomp.__kmpc_global_thread_num(&ferry_nowhere) : 0, 0);
  else
    ferry_call_words(launch->entry, launch->args, launch->arg_count);
  if (is_on_libomp) ferry_end_on_libomp();

  ferry_task = outer_task, ferry_group = outer_group;
  if (group->memory) free(group->memory);
  group->initial = NULL;
}

struct league {
  struct crew crew;
  const struct ferry_launch *launch;
  struct controls controls;
};

static void run_team(struct crew *crew, uint32_t number) {
  const struct league *league = (struct league *)crew;
  struct group group = {.launch = league->launch, .number = (int)number, .count = (int)crew->size, .is_team = true};
  if (crew->size > 1) group.league = crew;
  run_initial_task(&group, &league->controls, &crew->body);
  if (crew->size > 1) end_member(crew, group.has_reduced);
}

// Without a clause each core is a team, which also shares out a distribute loop that forks no threads.
static int unasked_teams(const struct ferry_launch *launch, int cores) {
  enum { SEVERAL = 8 };
  uint32_t traits = launch->traits;
  if (traits & (FERRY_ASKS_OF_TEAMS | FERRY_GPU_STYLE)) {
    // A program may size an array by one region's teams and index it by another's, so no loop gets more than the
    // usual. Where teams are all that it has, it was written for many, and several for each core balance its loops.
    int usual = cores > 1 && !(traits & (FERRY_FORKS_THREADS | FERRY_GPU_STYLE)) ? cores * SEVERAL : cores;
    return launch->trips && launch->trips < (uint64_t)usual ? (int)launch->trips : usual;
  }
  // A program that knows only of threads gets one team, as on LLVM. So does a loop that would be shared unevenly.
  if (traits & (FERRY_ASKS_OF_THREADS | FERRY_BALANCES_LOOPS)) return 1;
  uint64_t trips = traits & FERRY_LAUNCHED_BY_GO ? UINT64_MAX : launch->trips;
  if (!(traits & FERRY_FORKS_THREADS)) return trips < (uint64_t)cores ? most((int)trips, 1) : cores;
  if (trips < (uint64_t)cores * SEVERAL) return 1;
  // Chunks that are dealt to threads in turn even out a loop, and so do many teams.
  return cores > 1 && kernels_site(launch)->traits & DEALS_CHUNKS ? cores * SEVERAL : cores;
}

static int count_teams(const struct ferry_launch *launch, const struct task *task, int cores) {
  if (launch->traits & FERRY_LAUNCHED_BY_GO && launch->teams) return (int)launch->teams;
  int fewest = task->asked_teams, most_teams = task->asked_most_teams;
  if (most_teams <= 0) fewest = most_teams = ferry_devices[launch->device].teams;
  if (most_teams <= 0) return unasked_teams(launch, cores);
  int teams = least(most(cores, fewest > 0 ? fewest : most_teams), most_teams);
  // If the teams only share a loop and nothing asks for their numbers, fewer give the same result.
  bool cannot_tell = launch->trips && !(launch->traits & FERRY_ASKS_OF_TEAMS);
  return cannot_tell && teams > most(cores, MODEST_SIZE) ? cores : teams;
}

static bool has_modest_threads_from_go(const struct ferry_launch *launch) {
  return launch->traits & FERRY_LAUNCHED_BY_GO && launch->threads && launch->threads <= MODEST_SIZE;
}

void ferry_fork_league(const struct body *body) {
  struct group *outer = current_group();
  struct task *task = outer->initial;
  const struct ferry_launch *launch = outer->launch;
  struct controls controls = task->controls;
  int cores = least(controls.threads, ferry_core_count());
  // Each team costs a tenth of a microsecond, so a small loop takes only two cores if nothing in it could tell.
  uint32_t telling = FERRY_ASKS_OF_TEAMS | (launch->traits & FERRY_GPU_STYLE ? 0 : FERRY_ASKS_OF_THREADS);
  if (cores > 2 && launch->trips && !(launch->traits & telling) && ferry_is_surely_brief(body->code, launch->trips))
    cores = 2;
  int teams = count_teams(launch, task, cores);

  int limit = task->asked_limit > 0 ? task->asked_limit : ferry_devices[launch->device].teams_thread_limit;
  limit = limit > 0 ? least(limit, controls.thread_limit) : controls.thread_limit;
  controls.threads = has_modest_threads_from_go(launch) ? limit : least(limit, most(cores / teams, 1));
  if (limit > MODEST_SIZE) limit = limit == INT_MAX ? most(controls.threads, MODEST_SIZE) : controls.threads;
  controls.thread_limit = limit;
  task->asked_teams = task->asked_most_teams = task->asked_limit = 0;

  struct league league;
  league.launch = launch, league.controls = controls;
  struct crew *crew = &league.crew;
  crew->size = teams, crew->run_member = run_team, crew->body = *body;
  crew->parent = NULL, crew->has_asked_size = false;
  if (teams == 1)
    run_team(crew, 0);
  else
    ferry_run_crew(crew, launch->trips);
}

// Threads that wait for one another cannot take turns on one core. So a kernel that may have such threads
// takes only its share of the cores, if the rest of a host team may be running kernels too.
static int share_of_cores(const struct ferry_launch *launch, int threads) {
  if (!(launch->traits & (FERRY_HAS_BARRIERS | FERRY_NEEDS_LIBOMP))) return threads;
  if (!(launch->traits & FERRY_NEEDS_LIBOMP) && !(kernels_site(launch)->traits & GATHERS_THREADS)) return threads;
  int host_threads = omp_get_num_threads ? omp_get_num_threads() : 1;
  return host_threads > 1 ? least(threads, most(ferry_core_count() / host_threads, 1)) : threads;
}

static void run_unless_first(struct crew *crew, uint32_t number) {
  if (number > 0) ferry_call_words(crew->body.code, crew->body.args, crew->body.count);
}

// Such a kernel shares the host's libomp. Within a host team it goes to a worker, which is in none.
static void run_on_hosts_libomp(const struct ferry_launch *launch) {
  struct crew pair = {.size = 2, .run_member = run_unless_first, .has_asked_size = true};
  pair.body = (struct body){launch->entry, launch->args, launch->arg_count};
  if (omp_get_level() > 0)
    ferry_run_crew(&pair, 0);
  else
    run_unless_first(&pair, 1);
}

void ferry_run_kernel(const struct ferry_launch *launch) {
  if (launch->traits & FERRY_CALLS_HOST_LIBRARY) {
    run_on_hosts_libomp(launch);
    return;
  }
  struct controls controls = ferry_devices[launch->device].initial;
  controls.threads = share_of_cores(launch, controls.threads);
  if ((int32_t)launch->threads > 0) controls.thread_limit = least((int)launch->threads, controls.thread_limit);
  if (has_modest_threads_from_go(launch)) controls.threads = controls.thread_limit;
  struct group group = {.launch = launch, .count = 1};
  if (!(launch->traits & FERRY_GPU_STYLE) || launch->teams == FERRY_NO_TEAMS) {
    run_initial_task(&group, &controls, NULL);
    return;
  }
  // Each team enters such a kernel.
  struct task task;
  struct group *outer = ferry_group;
  begin_task(&task, &controls, &group);
  task.asked_most_teams = (int)launch->teams;
  group.initial = &task, ferry_group = &group;
  ferry_fork_league(&(struct body){.code = launch->entry});
  ferry_group = outer;
}

static void fork_teams(void *ident, int32_t count, uintptr_t code, ...) {
  BODY_FROM_ARGUMENTS(body, code, count, code);
  ferry_fork_league(&body);
}

static void push_range_of_teams(void *ident, int32_t thread, int32_t fewest, int32_t most_teams, int32_t limit) {
  struct task *task = current_group()->initial;
  task->asked_teams = fewest, task->asked_most_teams = most_teams, task->asked_limit = limit;
}

static void push_teams(void *ident, int32_t thread, int32_t teams, int32_t limit) {
  push_range_of_teams(ident, thread, teams, teams, limit);
}

const struct routine ferry_league_routines[] = {
    {"__kmpc_fork_teams", fork_teams, ANYWHERE, 0},
    {"__kmpc_push_num_teams", push_teams, ANYWHERE, 0},
    {"__kmpc_push_num_teams_51", push_range_of_teams, ANYWHERE, 0},
    {0},
};
