// The state of the threads in a kernel.
//
// A league and a team are both crews. The members of a crew are parts of one job, which the thread that forks
// runs one after another, unless workers take some. So a small loop needs no other thread, and yet the sizes
// that a program sees never depend on timing. A member that must wait for others first gathers its crew.
#pragma once

#include "../../../../internal/workers/history.h"
#include "../../../../internal/workers/wait.h"
#include "kernelrt.h"

#pragma GCC visibility push(hidden)

#define COUNT(ARRAY) (sizeof(ARRAY) / sizeof *(ARRAY))

static inline int least(int a, int b) { return a < b ? a : b; }
static inline int most(int a, int b) { return a > b ? a : b; }

// Within a teams construct, clauses with sizes up to this are taken at their word. Larger ones were written for a GPU.
enum { MODEST_SIZE = 16 };

// The controls that each task has for itself.
struct controls {
  int threads, thread_limit, active_levels, schedule, chunk;
  bool is_dynamic;
  uintptr_t allocator;
};

struct device {
  struct controls initial;
  int threads_by_level[FERRY_MAX_LEVELS];  // 0 leaves a level with the number of the one before
  _Atomic int teams, teams_thread_limit;
};

extern struct device ferry_devices[FERRY_MAX_DEVICES];

// The body of a region. It takes the addresses of two numbers before these arguments.
struct body {
  uintptr_t code;
  const uint64_t *args;
  size_t count;
};

// Where a thread lays out a crew. It outlasts the crew, so it has what the last member touches.
struct job {
  struct ferry_work work;
  _Atomic uint32_t helped;  // members that workers have run
  struct ferry_bell bell;
  _Atomic bool is_league, is_loop;
  struct crew *crew;
  struct job *inner;
};

struct crew {
  uint32_t size;
  void (*run_member)(struct crew *, uint32_t number);
  struct body body;
  const struct task *parent;  // null for a league
  bool has_asked_size;

  // ferry_run_crew sets the rest.
  struct job *job;
  uint64_t float_modes;
  _Atomic bool has_threads;  // a borrowed one for each member
  _Atomic bool has_gathered, reduces_in_any_order;
  struct ferry_lock reducing;
  _Atomic uint32_t arrivals, barriers, singles, reductions;
  _Atomic uint64_t dealt, ordered;  // iterations, of all its loops so far
  void *copied;                     // by copyprivate
};

// Runs every member of a crew of two or more. The first members of struct crew must be set.
void ferry_run_crew(struct crew *, uint64_t trips);
// Reports whether a region is a loop without a reduction that has never been long when it was expected to be brief, as
// now.
bool ferry_is_surely_brief(uintptr_t code, uint64_t trips);
// Sees to it that every member is running or has ended.
void ferry_gather(struct crew *);

// A team of a league, with all the threads that it forks.
struct group {
  const struct ferry_launch *launch;
  struct crew *league;  // null if it has one team
  int number, count, thread_limit;
  bool is_team, has_reduced;  // the first is false before a teams construct
  void *memory;
  struct task *initial;
};

// A loop whose chunks a thread asks for one by one.
struct deal {
  int kind;
  uint64_t first, step, trips, chunk, round;
  uint64_t dealt_before, ordered_before, iteration;
  bool is_ordered;
};

// An implicit task.
struct task {
  struct controls controls;
  struct group *group;
  struct crew *team;  // null if it has one thread
  const struct task *parent;
  int number, size, level, active_level;
  int asked_teams, asked_most_teams, asked_limit;  // by the clauses of its teams construct
  uint32_t singles;
  bool has_reduced, has_ended_loop, has_dealt;
  struct crew *reducing;  // whose lock it holds
  struct deal deal;       // if it has dealt
};

// The task is null on a thread that libomp serves. The group is null outside a kernel.
extern FERRY_THREAD_LOCAL struct task *ferry_task;
extern FERRY_THREAD_LOCAL struct group *ferry_group;

// Returns the thread's group. An image's constructors, and threads that a kernel starts itself, share one.
struct group *ferry_lone_group(void);
static inline struct group *current_group(void) { return ferry_group ? ferry_group : ferry_lone_group(); }

// Returns the number of threads that OMP_NUM_THREADS gives the regions which begin at a level, or 0.
static inline int threads_at_level(const struct group *group, int level) {
  return level < FERRY_MAX_LEVELS ? ferry_devices[group->launch->device].threads_by_level[level] : 0;
}

// Writing the fields singly is quicker than the "rep stos" with which gcc clears a struct.
static inline void begin_task(struct task *task, const struct controls *controls, struct group *group) {
  task->controls = *controls, task->group = group, task->team = NULL, task->parent = NULL, task->reducing = NULL;
  task->number = task->level = task->active_level = 0, task->size = 1;
  task->asked_teams = task->asked_most_teams = task->asked_limit = 0;
  task->singles = 0, task->has_reduced = task->has_ended_loop = task->has_dealt = false;
}

// Declares a body with the arguments that follow the parameter LAST.
#define BODY_FROM_ARGUMENTS(NAME, CODE, COUNT, LAST)                                \
  uint64_t NAME##_args[(COUNT) + 1];                                                \
  va_list NAME##_list;                                                              \
  va_start(NAME##_list, LAST);                                                      \
  for (int i = 0; i < (COUNT); i++) NAME##_args[i] = va_arg(NAME##_list, uint64_t); \
  va_end(NAME##_list);                                                              \
  struct body NAME = {CODE, NAME##_args, COUNT}

void ferry_call_body(const struct body *, int32_t thread, int32_t number);
void ferry_fork_league(const struct body *);
void ferry_fork_team(const struct body *, int asked_threads);
void ferry_barrier(void);

// What the history notes of a kernel as a whole, for good.
enum { GATHERS_THREADS = 1, DEALS_CHUNKS = 2 };

static inline struct ferry_site *kernels_site(const struct ferry_launch *launch) {
  return ferry_site_of(launch->entry + 1);  // the entry itself may be the body of its league
}

static inline void note_of_kernel(const struct ferry_launch *launch, uint32_t trait) {
  struct ferry_site *site = kernels_site(launch);
  ferry_note_traits(site, site->traits | trait);
}

// A member that ends without a reduction lets the others make theirs in any order.
static inline void end_member(struct crew *crew, bool has_reduced) {
  if (has_reduced || crew->reduces_in_any_order) return;
  crew->reduces_in_any_order = true;
  ferry_ring(&crew->job->bell);
}

// Notes that a crew's members are shares of a loop, which do not wait for one another.
static inline void note_loop(const struct crew *crew) {
  if (crew && !crew->job->is_loop) atomic_store_explicit(&crew->job->is_loop, true, memory_order_relaxed);
}

struct span {
  uint64_t begin, end;
};

// A static schedule deals chunks to its members in turn. Without a chunk size, each gets one even share.
struct schedule {
  uint64_t member, members, chunk;
};

// Returns the member's share of so many iterations in the given round, which is empty after the last.
static inline struct span share(uint64_t trips, struct schedule s, uint64_t round) {
  uint64_t begin;
  if (s.chunk == 0) {
    uint64_t each = trips / s.members, extra = trips % s.members;
    begin = s.member * each + (s.member < extra ? s.member : extra);
    return (struct span){begin, round > 0 ? begin : begin + each + (s.member < extra)};
  }
  if (__builtin_mul_overflow(round * s.members + s.member, s.chunk, &begin) || begin >= trips)
    return (struct span){trips, trips};
  return (struct span){begin, trips - begin > s.chunk ? begin + s.chunk : trips};
}

// Each file lists what it gives to images, and ends its list with an empty routine.
struct routine {
  const char *name;
  const void *code;
  enum {
    IN_OWN_TASK,  // on other threads, libomp's routine is called
    ANYWHERE,
  } place;
  uint32_t traits;
};

extern const struct routine ferry_league_routines[], ferry_team_routines[], ferry_loop_routines[],
    ferry_sync_routines[], ferry_query_routines[], ferry_memory_routines[], ferry_flang_routines[];

#pragma GCC visibility pop
