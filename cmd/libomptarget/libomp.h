// What the shim needs from libomp. Each reads the calling thread's state.
// They are weak, so that the package builds on a machine without libomp.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FROM_LIBOMP __attribute__((weak))

// Programs bind some routines to libomp, which forwards them to the libraries that
// were loaded after it. A preloaded ferry is not among those, so it answers to libomp's version too.
// That needs an address of its own, or the linker drops the first version.
#define IN_LIBOMP_TOO(NAME)                                                                        \
  __asm__(".pushsection .text; .globl " #NAME ".libomp; .type " #NAME ".libomp, @function; " #NAME \
          ".libomp: jmp " #NAME "@PLT; .symver " #NAME ".libomp, " #NAME "@VERSION, remove; .popsection")

// The source location that the shim gives for its own calls.
extern struct ident {
  int32_t reserved, flags, unused, length;
  const char *source;
} ferry_ident;

struct task {
  void *shareds;
  int32_t (*entry)(int32_t gtid, struct task *);
  int32_t part;
};

struct dependence {
  uintptr_t address, length, flags;
};

typedef void microtask(int32_t *gtid, int32_t *number, void *argument);

FROM_LIBOMP int omp_get_default_device(void);
FROM_LIBOMP void omp_set_default_device(int device);
FROM_LIBOMP int omp_get_level(void);
FROM_LIBOMP int omp_get_active_level(void);
FROM_LIBOMP int omp_get_ancestor_thread_num(int level);
FROM_LIBOMP int omp_get_team_size(int level);
FROM_LIBOMP int omp_get_max_active_levels(void);
FROM_LIBOMP void omp_set_max_active_levels(int levels);
FROM_LIBOMP int omp_get_thread_num(void);
FROM_LIBOMP int omp_get_num_threads(void);
FROM_LIBOMP int omp_get_max_threads(void);
FROM_LIBOMP void omp_set_num_threads(int threads);
FROM_LIBOMP int omp_get_dynamic(void);
FROM_LIBOMP void omp_set_dynamic(int dynamic);
FROM_LIBOMP void omp_get_schedule(int *kind, int *chunk);
FROM_LIBOMP void omp_set_schedule(int kind, int chunk);
FROM_LIBOMP uintptr_t omp_get_default_allocator(void);
FROM_LIBOMP void omp_set_default_allocator(uintptr_t allocator);
FROM_LIBOMP int omp_get_team_num(void);
FROM_LIBOMP int omp_get_num_teams(void);
FROM_LIBOMP int omp_get_max_teams(void);
FROM_LIBOMP int omp_get_num_procs(void);

FROM_LIBOMP int __kmpc_get_target_offload(void);
FROM_LIBOMP int32_t __kmpc_global_thread_num(void *ident);
FROM_LIBOMP void ompt_libomp_connect(void *result);

FROM_LIBOMP bool __kmpc_omp_has_task_team(int32_t gtid);
FROM_LIBOMP void **__kmpc_omp_get_target_async_handle_ptr(int32_t gtid);
FROM_LIBOMP struct task *__kmpc_omp_target_task_alloc(void *ident, int32_t gtid, int32_t flags, size_t task_size,
                                                      size_t shareds_size, int32_t (*entry)(int32_t, struct task *),
                                                      int64_t device);
FROM_LIBOMP int32_t __kmpc_omp_task_with_deps(void *ident, int32_t gtid, struct task *task, int32_t count,
                                              struct dependence *list, int32_t noalias_count, void *noalias);
FROM_LIBOMP void __kmpc_omp_wait_deps(void *ident, int32_t gtid, int32_t count, void *list, int32_t noalias_count,
                                      void *noalias);

FROM_LIBOMP void __kmpc_serialized_parallel(void *ident, int32_t gtid);
FROM_LIBOMP void __kmpc_end_serialized_parallel(void *ident, int32_t gtid);
FROM_LIBOMP void __kmpc_fork_call(void *ident, int32_t count, microtask *body, ...);
FROM_LIBOMP void __kmpc_fork_teams(void *ident, int32_t count, microtask *body, ...);
FROM_LIBOMP void __kmpc_push_num_threads(void *ident, int32_t gtid, int32_t threads);
FROM_LIBOMP void __kmpc_push_num_teams(void *ident, int32_t gtid, int32_t teams, int32_t threads);
FROM_LIBOMP void __kmpc_push_proc_bind(void *ident, int32_t gtid, int policy);
FROM_LIBOMP void __kmpc_set_thread_limit(void *ident, int32_t gtid, int32_t threads);
FROM_LIBOMP void __kmpc_barrier(void *ident, int32_t gtid);
