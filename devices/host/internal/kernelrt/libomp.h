// The libomp that serves what ferry's own runtime does not: a private copy, once an image has needed one.
#pragma once

#include "task.h"

#pragma GCC visibility push(hidden)

#define LIBOMP_ROUTINES(X)                                                                        \
  X(int32_t, __kmpc_global_thread_num, void *)                                                    \
  X(void, __kmpc_fork_call, void *, int32_t, void (*)(int32_t *, int32_t *, void *, void *), ...) \
  X(void, __kmpc_push_num_threads, void *, int32_t, int32_t)                                      \
  X(void, __kmpc_serialized_parallel, void *, int32_t)                                            \
  X(void, __kmpc_barrier, void *, int32_t)                                                        \
  X(int32_t, __kmpc_reduce, void *, int32_t, int32_t, size_t, void *, void *, void *)             \
  X(int32_t, __kmpc_reduce_nowait, void *, int32_t, int32_t, size_t, void *, void *, void *)      \
  X(void, __kmpc_end_reduce, void *, int32_t, void *)                                             \
  X(void, __kmpc_end_reduce_nowait, void *, int32_t, void *)                                      \
  X(int, omp_get_level, void)                                                                     \
  X(int, omp_get_thread_num, void)                                                                \
  X(int, omp_get_num_threads, void)                                                               \
  X(int, omp_get_max_threads, void)                                                               \
  X(void, omp_set_num_threads, int)                                                               \
  X(void, omp_set_dynamic, int)                                                                   \
  X(void, omp_set_max_active_levels, int)                                                         \
  X(void, omp_set_schedule, int, int)                                                             \
  X(uintptr_t, omp_get_default_allocator, void)                                                   \
  X(void, omp_set_default_allocator, uintptr_t)                                                   \
  X(uintptr_t, omp_init_allocator, uintptr_t, int, void *)                                        \
  X(void, omp_destroy_allocator, uintptr_t)                                                       \
  X(void *, omp_aligned_alloc, size_t, size_t, uintptr_t)                                         \
  X(void *, omp_aligned_calloc, size_t, size_t, size_t, uintptr_t)                                \
  X(void *, omp_realloc, void *, size_t, uintptr_t, uintptr_t)                                    \
  X(void, omp_free, void *, uintptr_t)

#define LIBOMP_MEMBER(RESULT, NAME, ...) RESULT (*NAME)(__VA_ARGS__);
extern struct libomp {
  LIBOMP_ROUTINES(LIBOMP_MEMBER)
  const uintptr_t *omp_default_mem_space;
} ferry_libomp;

// Each does on a thread that libomp serves what its namesake does in ferry's own runtime.
void ferry_begin_on_libomp(const struct controls *);
void ferry_end_on_libomp(void);
void ferry_fork_team_on_libomp(const struct body *, int asked_threads);

static inline struct schedule among_teams(uint64_t chunk) {
  const struct group *group = current_group();
  note_loop(group->league);
  return (struct schedule){group->number, group->count, chunk};
}

static inline struct schedule among_threads(uint64_t chunk) {
  const struct task *task = ferry_task;
  if (!task) return (struct schedule){ferry_libomp.omp_get_thread_num(), ferry_libomp.omp_get_num_threads(), chunk};
  note_loop(task->team);
  return (struct schedule){task->number, task->size, chunk};
}

#pragma GCC visibility pop
