// What the rest of ferry calls of the kernels' runtime.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { FERRY_MAX_DEVICES = 256, FERRY_MAX_LEVELS = 8 };

// Mirrors abi.Traits.
enum {
  FERRY_USES_OPENMP = 1,
  FERRY_NEEDS_LIBOMP = 2,
  FERRY_GPU_STYLE = 4,
  FERRY_ONE_LOOP = 8,
  FERRY_CALLS_HOST_LIBRARY = 16,
  FERRY_ASKS_OF_TEAMS = 32,
  FERRY_ASKS_OF_THREADS = 64,
  FERRY_BALANCES_LOOPS = 128,
  FERRY_HAS_BARRIERS = 256,
  FERRY_FORKS_THREADS = 512,
  FERRY_ALLOCATES = 1024,
  FERRY_LAUNCHED_BY_GO = 2048,  // its sizes are no clauses that it will repeat, and its trips are unknown
};

// The number of teams of a region without a teams construct.
#define FERRY_NO_TEAMS UINT32_MAX

// One run of a kernel. A size of 0 is unspecified.
struct ferry_launch {
  uintptr_t entry;
  const uint64_t *args;
  uint64_t arg_count, trips;
  uint32_t traits, teams, threads, team_bytes;
  int device;
};

// Runs a kernel as a new initial task of its device, with the calling thread as its first.
void ferry_run_kernel(const struct ferry_launch *);

// Between these, the thread is in a task of a device, for an image's constructors in a process without libomp.
void ferry_begin_lone_task(int device);
void ferry_end_lone_task(void);

// Calls a function that takes count integers or pointers.
uintptr_t ferry_call_words(uintptr_t function, const uint64_t *args, size_t count);
// The same, but the first eight words go in the floating-point registers.
void ferry_call_with_floats(uintptr_t function, const uint64_t *args, size_t count);

// Returns the name by which the libomp in use knows a memory space.
uintptr_t ferry_memory_space(uintptr_t space);

// Mirrors controls.Controls.
struct ferry_controls {
  int32_t threads[FERRY_MAX_LEVELS];
  int32_t thread_limit, teams, teams_thread_limit, active_levels, dynamic, schedule, chunk, allocator;
};

void ferry_set_controls(int device, const struct ferry_controls *);

// What an image calls in place of a routine of libomp.
struct ferry_binding {
  uintptr_t address;  // 0 if there is nothing
  uint32_t traits;    // that the import shows
};

struct ferry_binding ferry_bind_routine(const char *name, int device);

// Names the libomp that serves threads which are in no kernel of ferry's own runtime. RTLD_DEFAULT is the host's.
void ferry_use_libomp(void *library);
// Returns what a private copy of libomp imports in place of a symbol, or 0. It keeps the environment.
uintptr_t ferry_bind_for_libomp(const char *name, char **environment);

#pragma GCC visibility pop
