// go:build linux && amd64

// A host device's kernel runs on the thread that met its region, and shares libomp
// with the host. This file makes it the initial task of a device all the same.
#include <string.h>

#include "../../devices/host/image.h"
#include "libomp.h"
#include "shim.h"

enum { FROM_COMPILER = 2 };
struct ident ferry_ident = {.flags = FROM_COMPILER, .source = ";unknown;unknown;0;0;;"};

// A kernel's threads must know how many of libomp's levels are the host's. That
// travels in the default device, which libomp hands down to every task and which
// has no meaning on a device. No device has a number as low as this.
enum { LEVEL_ZERO = -1000 };

static int host_levels(void) {
  int marker = omp_get_default_device();
  return marker < LEVEL_ZERO ? LEVEL_ZERO - marker : 0;
}

static int host_active_levels(void) {
  int active = 0;
  for (int level = host_levels(); level > 0; level--) active += omp_get_team_size(level) > 1;
  return active;
}

static int device_level(void) { return omp_get_level() - host_levels(); }
static int device_active_level(void) { return omp_get_active_level() - host_active_levels(); }
static int device_in_parallel(void) { return device_active_level() > 0; }
static int device_ancestor(int level) { return level < 0 ? -1 : omp_get_ancestor_thread_num(level + host_levels()); }
static int device_team_size(int level) { return level < 0 ? -1 : omp_get_team_size(level + host_levels()); }
static int device_max_levels(void) { return omp_get_max_active_levels() - host_active_levels(); }

static void device_set_max_levels(int levels) {
  int total;
  if (levels >= 0)
    omp_set_max_active_levels(__builtin_add_overflow(levels, host_active_levels(), &total) ? levels : total);
}

// Function n of this table returns n. Each takes eight bytes.
enum { CONSTANTS = 256 };
extern const char ferry_constants[CONSTANTS][8] __attribute__((visibility("hidden")));
__asm__(
    "  .text\n"
    "  .balign 8\n"
    "ferry_constants:\n"
    "  .set n, 0\n"
    "  .rept 256\n"
    "  mov $n, %eax\n"
    "  ret\n"
    "  .balign 8\n"
    "  .set n, n + 1\n"
    "  .endr\n");

uintptr_t ferry_device_routine(const char *name, int device) {
  const void *number = device < CONSTANTS ? ferry_constants[device] : NULL;
  const struct {
    const char *name;
    const void *routine;
  } routines[] = {
      {"omp_get_device_num", number},
      {"omp_get_default_device", number},
      {"omp_set_default_device", ferry_constants[0]},
      {"omp_is_initial_device", ferry_constants[0]},
      {"omp_get_level", device_level},
      {"omp_get_active_level", device_active_level},
      {"omp_in_parallel", device_in_parallel},
      {"omp_get_ancestor_thread_num", device_ancestor},
      {"omp_get_team_size", device_team_size},
      {"omp_get_max_active_levels", device_max_levels},
      {"omp_set_max_active_levels", device_set_max_levels},
  };
  for (size_t i = 0; i < sizeof routines / sizeof *routines; i++)
    if (!strcmp(name, routines[i].name)) return (uintptr_t)routines[i].routine;
  return 0;
}

void ferry_invoke_kernel(const struct ferry_call *call) {
  if (!call->takes_pointers) {
    ferry_call_words(call->entry, call->args, call->arg_count);
    return;
  }
  uint64_t *pointers[call->arg_count + 1];
  for (size_t i = 0; i < call->arg_count; i++) pointers[i] = &call->args[i];
  ((void (*)(uint64_t **))call->entry)(pointers);
}

// A team of one gives the kernel a thread number, a barrier and controls of its own.
static void leave_host_team(int32_t gtid) {
  int host_threads = omp_get_num_threads(), active = omp_get_active_level();
  __kmpc_serialized_parallel(&ferry_ident, gtid);
  omp_set_default_device(LEVEL_ZERO - omp_get_level());
  if (active == 0) return;
  // The kernel may fork as many threads as it asks for. Unasked, it takes this
  // thread's share, since the rest of the host's team may be running kernels too.
  if (omp_get_max_active_levels() <= active) {
    int share = omp_get_max_threads() / host_threads;
    omp_set_max_active_levels(active + 1);
    omp_set_num_threads(share > 1 ? share : 1);
  }
}

static void run(const struct ferry_call *call) {
  if (call->traits & FERRY_GPU_STYLE)
    ferry_run_league(call);
  else
    ferry_invoke_kernel(call);
}

static void run_in_own_team(const struct ferry_call *call) {
  int32_t gtid = __kmpc_global_thread_num(NULL);
  int device = omp_get_default_device();
  leave_host_team(gtid);
  run(call);
  __kmpc_end_serialized_parallel(&ferry_ident, gtid);
  omp_set_default_device(device);  // in a host team of one, libomp restores all but this
}

// Outside a host team the kernel gets no team of its own: libomp can crash when a
// league is forked from one, after the host has forked another.
static void run_with_own_controls(const struct ferry_call *call) {
  int threads = omp_get_max_threads(), dynamic = omp_get_dynamic(), levels = omp_get_max_active_levels(), kind, chunk;
  uintptr_t allocator = omp_get_default_allocator();
  omp_get_schedule(&kind, &chunk);
  run(call);
  omp_set_num_threads(threads);
  omp_set_dynamic(dynamic);
  omp_set_max_active_levels(levels);
  omp_set_default_allocator(allocator);
  omp_set_schedule(kind, chunk);
}

void ferry_run_kernel(const struct ferry_call *call) {
  if (!call->traits) {
    ferry_invoke_kernel(call);
    return;
  }
  // The thread limit of a lone team is a control that cannot be unset.
  bool limits_threads = call->traits & FERRY_GPU_STYLE && call->shape.threads[0] > 0 && ferry_count_teams(call) == 1;
  if (limits_threads || omp_get_level() > 0)
    run_in_own_team(call);
  else if (call->traits & FERRY_SETS_CONTROLS)
    run_with_own_controls(call);
  else
    run(call);
}
