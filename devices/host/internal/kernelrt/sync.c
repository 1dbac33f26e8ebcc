// Barriers, and the constructs that let one thread in at a time.
#include "libomp.h"

void ferry_barrier(void) {
  const struct task *task = ferry_task;
  if (!task) {
    ferry_libomp.__kmpc_barrier(&ferry_nowhere, ferry_libomp.__kmpc_global_thread_num(&ferry_nowhere));
    return;
  }
  struct crew *team = task->team;
  if (!team || task->has_ended_loop) return;
  ferry_gather(team);
  uint32_t passed = team->barriers;
  if (++team->arrivals < team->size) {
    FERRY_AWAIT(&team->job->bell, team->barriers != passed);
    return;
  }
  team->arrivals = 0;
  team->barriers++;
  ferry_ring(&team->job->bell);
}

static int32_t is_primary(void) { return ferry_task->number == 0; }
static int32_t is_masked(void *ident, int32_t thread, int32_t filter) { return ferry_task->number == filter; }

static int32_t wins_single(void) {
  struct task *task = ferry_task;
  uint32_t earlier = task->singles++;
  return !task->team || atomic_compare_exchange_strong(&task->team->singles, &earlier, earlier + 1);
}

static void copy_private(void *ident, int32_t thread, size_t size, void *mine, void (*copy)(void *to, void *from),
                         int32_t is_source) {
  struct crew *team = ferry_task->team;
  if (!team) return;
  if (is_source) team->copied = mine;
  ferry_barrier();
  if (!is_source) copy(mine, team->copied);
  ferry_barrier();
}

// The lock is the image's, so it also holds between teams and between kernels.
static void begin_critical(void *ident, int32_t thread, struct ferry_lock *lock) { ferry_lock(lock); }
static void end_critical(void *ident, int32_t thread, struct ferry_lock *lock) { ferry_unlock(lock); }

// What the compiled code does with its share of a reduction.
enum { COMBINE = 1, COMBINE_ATOMICALLY = 2 };

// Members combine their first reduction in the order of their numbers, so a sum has the same rounding in every
// run. The earlier ones have all started. For a later reduction they might not have, and the lock is enough.
static int32_t combine_in_turn(struct task *task, struct crew *crew, uint32_t number, bool *has_reduced) {
  if (!*has_reduced) FERRY_AWAIT(&crew->job->bell, crew->reductions >= number || crew->reduces_in_any_order);
  ferry_lock(&crew->reducing);
  if (!*has_reduced) crew->reductions++;
  *has_reduced = true, task->reducing = crew;
  return COMBINE;
}

static int32_t begin_reduction(struct task *task, const struct ferry_location *ident) {
  enum { HAS_ATOMIC_CODE = 0x10 };
  struct group *group = task->group;
  if (task->level == 0)
    return group->league ? combine_in_turn(task, group->league, group->number, &group->has_reduced) : COMBINE;
  // A program that has only met leagues of one team may reduce into a variable that the teams share.
  if (!task->team && group->league && ident && ident->flags & HAS_ATOMIC_CODE) return COMBINE_ATOMICALLY;
  return task->team ? combine_in_turn(task, task->team, task->number, &task->has_reduced) : COMBINE;
}

// Compilers follow the blocking form with a barrier of their own.
static void end_reduction(struct task *task) {
  struct crew *crew = task->reducing;
  if (!crew) return;
  task->reducing = NULL;
  ferry_unlock(&crew->reducing);
  ferry_ring(&crew->job->bell);
}

// Returns the task that a reduction is ferry's for, or null if it is libomp's.
static struct task *reducing_task(void) {
  if (ferry_task) return ferry_task;
  return ferry_group && ferry_libomp.omp_get_level() == 0 ? ferry_group->initial : NULL;
}

#define REDUCTION(NAME)                                                                                   \
  static int32_t NAME(void *ident, int32_t thread, int32_t count, size_t size, void *mine, void *combine, \
                      void *lock) {                                                                       \
    struct task *task = reducing_task();                                                                  \
    return task ? begin_reduction(task, ident)                                                            \
                : ferry_libomp.__kmpc_##NAME(ident, thread, count, size, mine, combine, lock);            \
  }                                                                                                       \
  static void end_##NAME(void *ident, int32_t thread, void *lock) {                                       \
    struct task *task = reducing_task();                                                                  \
    if (task)                                                                                             \
      end_reduction(task);                                                                                \
    else                                                                                                  \
      ferry_libomp.__kmpc_end_##NAME(ident, thread, lock);                                                \
  }

REDUCTION(reduce)
REDUCTION(reduce_nowait)

const struct routine ferry_sync_routines[] = {
    {"__kmpc_barrier", ferry_barrier, IN_OWN_TASK, FERRY_HAS_BARRIERS},
    {"__kmpc_master", is_primary, IN_OWN_TASK, 0},
    {"__kmpc_masked", is_masked, IN_OWN_TASK, 0},
    {"__kmpc_single", wins_single, IN_OWN_TASK, 0},
    {"__kmpc_copyprivate", copy_private, IN_OWN_TASK, FERRY_HAS_BARRIERS},
    {"__kmpc_critical", begin_critical, ANYWHERE, 0},
    {"__kmpc_critical_with_hint", begin_critical, ANYWHERE, 0},
    {"__kmpc_end_critical", end_critical, ANYWHERE, 0},
    {"__kmpc_reduce", reduce, ANYWHERE, 0},
    {"__kmpc_reduce_nowait", reduce_nowait, ANYWHERE, 0},
    {"__kmpc_end_reduce", end_reduce, ANYWHERE, 0},
    {"__kmpc_end_reduce_nowait", end_reduce_nowait, ANYWHERE, 0},
    {0},
};
