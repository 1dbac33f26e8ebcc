// libomp's tasks. Each routine reads the calling thread's state.
// They are weak, so that the package builds on a machine without libomp.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FROM_LIBOMP __attribute__((weak, visibility("default")))

struct task;
typedef int32_t task_entry(int32_t thread, struct task *);

struct task {
  void *shareds;
  task_entry *entry;
  int32_t part;
  task_entry *destructors;
  void *priority;
};

enum {
  TASK_TIED = 1,
  TASK_UNQUEUED = 4,  // it runs on the thread that submits or releases it
  TASK_HAS_DESTRUCTORS = 8,
  TASK_DETACHABLE = 0x40,  // even without an event, this makes a team of one thread keep track of its tasks
};

struct dependence {
  uintptr_t address, length;
  uint8_t kind;
};

enum { DEPENDS_IN = 1, DEPENDS_OUT = 2, DEPENDS_EXCLUSIVELY = 4, DEPENDS_ON_ALL = 0x80 };

// The start of a task's node in libomp's graph.
struct node {
  struct successor *successors;  // new ones come first
  struct task *task;             // null for a wait, and until the node is complete
};

struct successor {
  struct node *node;
  struct successor *next;
};

FROM_LIBOMP int32_t __kmpc_global_thread_num(void *ident);
FROM_LIBOMP int omp_get_default_device(void);
FROM_LIBOMP void omp_set_default_device(int device);
FROM_LIBOMP int omp_get_level(void);
FROM_LIBOMP int omp_in_final(void);
FROM_LIBOMP int omp_get_num_threads(void);

FROM_LIBOMP struct task *__kmpc_omp_task_alloc(void *ident, int32_t thread, int32_t flags, size_t size,
                                               size_t shareds_size, task_entry *);
FROM_LIBOMP struct task *__kmpc_omp_target_task_alloc(void *ident, int32_t thread, int32_t flags, size_t size,
                                                      size_t shareds_size, task_entry *, int64_t device);
FROM_LIBOMP int32_t __kmpc_omp_task(void *ident, int32_t thread, struct task *);
FROM_LIBOMP int32_t __kmpc_omp_task_with_deps(void *ident, int32_t thread, struct task *, int32_t count,
                                              struct dependence *list, int32_t noalias_count,
                                              struct dependence *noalias);
FROM_LIBOMP void __kmpc_omp_task_begin_if0(void *ident, int32_t thread, struct task *);
FROM_LIBOMP void __kmpc_omp_task_complete_if0(void *ident, int32_t thread, struct task *);
FROM_LIBOMP void *__kmpc_task_allow_completion_event(void *ident, int32_t thread, struct task *);
FROM_LIBOMP void omp_fulfill_event(void *event);
FROM_LIBOMP struct node *__kmpc_task_get_depnode(struct task *);
FROM_LIBOMP void *__kmpc_task_reduction_get_th_data(int32_t thread, void *group, void *item);
// The slot is in the current task, so its address also names that task.
FROM_LIBOMP void **__kmpc_omp_get_target_async_handle_ptr(int32_t thread);

FROM_LIBOMP int32_t __kmpc_omp_taskwait(void *ident, int32_t thread);
FROM_LIBOMP int32_t __kmpc_omp_taskyield(void *ident, int32_t thread, int32_t end_part);
FROM_LIBOMP void __kmpc_omp_wait_deps(void *ident, int32_t thread, int32_t count, struct dependence *list,
                                      int32_t noalias_count, struct dependence *noalias);
FROM_LIBOMP void __kmpc_omp_taskwait_deps_51(void *ident, int32_t thread, int32_t count, struct dependence *list,
                                             int32_t noalias_count, struct dependence *noalias, int32_t has_nowait);
FROM_LIBOMP void __kmpc_taskgroup(void *ident, int32_t thread);
FROM_LIBOMP void __kmpc_end_taskgroup(void *ident, int32_t thread);
FROM_LIBOMP void __kmpc_barrier(void *ident, int32_t thread);
