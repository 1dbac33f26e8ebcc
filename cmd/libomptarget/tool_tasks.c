// go:build linux && amd64

// Tells an OMPT tool which task has met a deferred directive. On the thread that runs it, libomp no longer does.
#include "libomp.h"
#include "tool.h"

void *(*ferry_libomps_lookup)(const char *name);
static uintptr_t (*task_data)(void), (*threads_target_task_data)(void);

void ferry_follow_tasks(void *lookup) {
  ferry_libomps_lookup = lookup;
  task_data = ferry_libomps_lookup("ompt_get_task_data");
  threads_target_task_data = ferry_libomps_lookup("ompt_get_target_task_data");
}

// It lies before the shared variables of the compiler's task.
struct origin {
  task_entry *entry;
  uintptr_t encountering;  // libomp keeps a task until its children have ended
};

static FERRY_THREAD_LOCAL struct ferry_tasks running;

static int32_t enter_task(int32_t thread, struct task *task) {
  const struct origin *origin = (struct origin *)task->shareds - 1;
  struct ferry_tasks outer = running;
  running = (struct ferry_tasks){origin->encountering, task_data(), true};
  int32_t result = origin->entry(thread, task);
  running = outer;
  return result;
}

struct task *ferry_new_tools_task(void *ident, int32_t thread, int32_t flags, size_t size, size_t shareds_size,
                                  task_entry *entry, int64_t device) {
  struct task *task = __kmpc_omp_target_task_alloc(ident, thread, flags, size, sizeof(struct origin) + shareds_size,
                                                   enter_task, device);
  struct origin *origin = task->shareds;
  *origin = (struct origin){entry, task_data()};
  task->shareds = origin + 1;
  return task;
}

// Tools for LLVM write to the target task's data even where there is no such task.
struct ferry_tasks ferry_current_tasks(void) {
  uintptr_t current = task_data();
  if (running.is_deferred && running.target == current) return running;
  return (struct ferry_tasks){current, threads_target_task_data(), false};
}
