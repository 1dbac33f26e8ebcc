// What the shim's files share with one another and with Go.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "../../devices/host/internal/kernelrt/kernelrt.h"
#include "../../internal/guest/guest.h"
#include "../../internal/loaded/loaded.h"
#include "../../internal/omp/nowait/nowait.h"
#include "../../internal/omp/streams/streams.h"

// Mirrors omp.Status.
enum ferry_status { FERRY_OK, FERRY_FALL_BACK, FERRY_FAILED, FERRY_FATAL, FERRY_HANDED_OVER };

// Mirrors abi.Directive.
enum ferry_directive { FERRY_DATA_BEGIN, FERRY_DATA_END, FERRY_DATA_UPDATE, FERRY_TARGET };

// Mirrors abi.Component.
struct ferry_component {
  void *base, *begin;
  int64_t size, type;
  void *name;
};

// Mirrors abi.Maps.
struct ferry_maps {
  int64_t count;
  void **bases, **begins;
  int64_t *sizes, *types;
  void **names, **mappers;
};

// Mirrors abi.Shape.
struct ferry_shape {
  uint32_t teams[3], threads[3], shared_bytes, version;
  uint32_t flags;
};

// Mirrors abi.Call.
struct ferry_call {
  uint64_t thread;
  void *ident, *caller;
  int64_t device;
  uint32_t directive, nowait;
  uint64_t depth;
  uintptr_t shortcut;
  struct ferry_maps maps;
  uintptr_t deferral, met_at;

  struct ferry_component *components;
  uint64_t *component_ends;

  void *region_id;
  uint64_t trips;
  struct ferry_shape shape;

  uintptr_t entry;
  uint32_t traits;
  bool takes_pointers;
  uint64_t *args;
  uint64_t arg_count;
  uint64_t *latch, latched;
};

// Mirrors abi.Caller.
struct ferry_caller {
  void *address;
  uintptr_t met_at;
};

// Mirrors event.Frame.
struct ferry_frame {
  uintptr_t code, stack_pointer, base_pointer;
};

// Mirrors offload.Memory.
enum ferry_memory { FERRY_DEVICE_MEMORY, FERRY_PINNED_MEMORY, FERRY_MANAGED_MEMORY };

// Mirrors abi.Rect.
struct ferry_rect {
  uint64_t element;
  int64_t rank;
  const size_t *volume;
  struct {
    const void *address;
    int64_t device;
    const size_t *offsets, *extents;
  } dst, src;
};

// Mirrors abi.Interop.
struct ferry_interop {
  int64_t device, runtime, vendor;
  void *platform, *native_device, *context, *stream;
  uint64_t handle;
};

// A growing list of the components that mappers push. It has the layout of LLVM's, which its own tests pass in.
struct ferry_components {
  struct ferry_component *begin, *end, *limit;
};

// The shim's state for one of the program's threads.
struct ferry_thread {
  uint64_t number;
  uint64_t depth;      // its regions whose kernels are running: one that waits for a task may run another within itself
  uintptr_t shortcut;  // for a call at depth 0
  struct ferry_components components;
  struct ferry_thread *next;
  struct ferry_thread *inner;  // serves the calls that come while this state is in the middle of one
  bool serves_callback;
  _Atomic bool idle;
};

#pragma GCC visibility push(hidden)

extern _Thread_local struct ferry_thread *ferry_self __attribute__((tls_model("initial-exec")));
struct ferry_thread *ferry_adopt(void);

// Returns the calling thread's state. Every way into Go starts here.
static inline struct ferry_thread *ferry_enter(void) { return ferry_self ? ferry_self : ferry_adopt(); }

// Aborts for FERRY_FATAL, and otherwise returns status.
static inline int ferry_check(int status) {
  if (status == FERRY_FATAL) abort();
  return status;
}

// Copying this is quicker than the "rep stos" with which gcc clears a new call, by 3% of a small region.
extern const struct ferry_call ferry_blank_call;

// Carries out a directive, and returns FERRY_OK unless the host has to.
int ferry_run(struct ferry_call *call);

// Runs the call's mappers. ends has room for one count per row.
void ferry_expand_mappers(struct ferry_call *call, struct ferry_components *components, uint64_t *ends);

// Returns what takes the place of one of libomp's tasking routines for a thread that uses no stream, or null.
const void *ferry_plain_routine(const char *name);
// Makes an executable or a library call ferry for the routines of libomp that ferry takes over.
// Returns whether its imports show that it launches kernels as the CUDA language does.
bool ferry_rebind_imports(const void *address_in_file);
// Does that for the executable and the libraries that it was linked with, also those that have no device code.
void ferry_rebind_linked_files(void);

// Runs work that may run the program's code, which may in turn call ferry.
void ferry_call_out(void (*work)(void *), void *argument);

// Calls a function of an OMPT tool with integer arguments.
uintptr_t ferry_call_tool(uintptr_t function, const uint64_t *args, size_t count);

// Makes ferry_unwind work, and deferred directives keep the stacks at which they are met.
void ferry_keep_stacks(void);
// Gives the frames of the thread that has called Go, the innermost first, and returns their number. Go calls it.
size_t ferry_unwind(struct ferry_frame *frames, size_t room);

// Holds clang.LaunchVersions from the first call into Go.
extern uint32_t ferry_launch_versions;
// Returns the number of devices, which is also the host's number.
int ferry_count_devices(void);
// Holds that number once Go has the registrations, and until then 0.
extern _Atomic int ferry_device_count;
extern _Atomic bool ferry_has_registered;
// Gives Go the registrations that have waited for it.
void ferry_register_waiting(void);
// An empty variable counts as unset, as in package settings.
void ferry_start_timeline(void);
bool ferry_is_set(const char *name);
// Tells Go of an OMPT tool, if libomp has one.
void ferry_announce_tool(void);
// True from a registration until ferry_watch_exit is called.
extern _Atomic bool ferry_exit_unwatched;
void ferry_watch_exit(void);

#pragma GCC visibility pop
