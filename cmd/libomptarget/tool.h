// What the shim does for an OMPT tool.
#pragma once

#include "shim.h"

// Mirrors ompt.Tasks.
struct ferry_tasks {
  uintptr_t encountering, target;
  bool is_deferred;
};

// A cursor steps by the size of ompt_record_ompt_t.
enum { FERRY_RECORD_SIZE = 104 };

#pragma GCC visibility push(hidden)

// libomp's ompt_function_lookup_t, or null if no tool has started.
extern void *(*ferry_libomps_lookup)(const char *name);
// Is called when a tool starts.
void ferry_follow_tasks(void *lookup);
// Returns the tool's data for the directive or routine that the thread is in.
struct ferry_tasks ferry_current_tasks(void);
// Stands for __kmpc_omp_target_task_alloc while there is a tool.
struct task *ferry_new_tools_task(void *ident, int32_t thread, int32_t flags, size_t size, size_t shareds_size,
                                  task_entry *entry, int64_t device);

// The ompt_function_lookup_t of every device.
void *ferry_device_lookup(const char *name);

#pragma GCC visibility pop
