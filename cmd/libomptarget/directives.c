// go:build linux && amd64

// The entry points that compilers emit for target directives.
#include "directives.h"

#include "../../internal/tools/watch/watch.h"
#include "_cgo_export.h"
#include "libomp.h"

// The rows of one directive live on the stack. Compilers emit a few hundred at most.
enum { MAX_ROWS = 1 << 15, DEFAULT_DEVICE = -1, MANDATORY = 2 };

void __tgt_target_nowait_query(void **slot) { ferry_poll_keeper(slot); }

static void run_kernel_of(const void *argument) {
  const struct ferry_call *call = argument;
  struct ferry_launch launch = {
      call->entry,       call->args,           call->arg_count,        call->trips,
      call->traits,      call->shape.teams[0], call->shape.threads[0], call->shape.shared_bytes,
      (int)call->device,
  };
  uint64_t pointers[call->takes_pointers ? call->arg_count + 1 : 1], list = (uintptr_t)pointers;
  for (size_t i = 0; call->takes_pointers && i < call->arg_count; i++) pointers[i] = (uintptr_t)&call->args[i];
  if (call->takes_pointers) launch.args = &list, launch.arg_count = 1;
  if (launch.traits)
    ferry_run_kernel(&launch);
  else
    ferry_call_words(launch.entry, launch.args, launch.arg_count);
}

// Under ferry check, deferred holds the signals that wait for the kernel or the end.
__attribute__((always_inline)) static inline int run(struct ferry_call *call, uint64_t *deferred) {
  if (!ferry_device_count && !ferry_count_devices() && __kmpc_get_target_offload() != MANDATORY) return FERRY_FALL_BACK;
  if (ferry_exit_unwatched) ferry_watch_exit();
  if (call->maps.count < 0 || call->maps.count > MAX_ROWS)
    ferry_die("a directive has %lld list items; the limit is %d", (long long)call->maps.count, MAX_ROWS);
  struct ferry_thread *thread = ferry_enter();
  call->thread = thread->number, call->depth = thread->depth;
  if (call->device == DEFAULT_DEVICE) call->device = omp_get_default_device();
  struct ferry_attempt *attempt = ferry_take_attempt();
  if (attempt && call->nowait) call->deferral = (uintptr_t)attempt->deferral;
  if (attempt) call->met_at = attempt->met_at;

  uint64_t component_ends[call->maps.count + 1], args[call->maps.count + 2];
  if (call->maps.mappers) ferry_expand_mappers(call, &thread->components, component_ends);
  call->args = args + 1;
  if (!call->depth) call->shortcut = thread->shortcut;
  int status = ferry_check(ferryDo(call));
  if (!call->depth) thread->shortcut = call->shortcut;
  if (attempt)
    attempt->has_reached_device = status != FERRY_FALL_BACK, attempt->is_handed_over = status == FERRY_HANDED_OVER;
  if (status != FERRY_OK || !call->entry) return status == FERRY_HANDED_OVER ? FERRY_OK : status;

  thread->depth++;
  if (deferred) ferry_admit_handlers(*deferred);
  if (attempt && attempt->is_in_place)  // a deferred kernel counts on OMP_STACKSIZE, whichever thread runs it
    ferry_call_with_workers_stack(run_kernel_of, call);
  else
    run_kernel_of(call);
  if (deferred) *deferred = ferry_defer_handlers();
  thread->depth--;
  if (call->latch && __sync_bool_compare_and_swap(call->latch, call->latched, 0)) return FERRY_OK;
  return ferry_check(ferryFinish(call));
}

static int run_watched(void *call) {
  uint64_t deferred = ferry_defer_handlers();
  int status = run(call, &deferred);
  ferry_admit_handlers(deferred);
  return status;
}

int ferry_run(struct ferry_call *call) {
  return ferry_is_watching ? ferry_watch_directive(run_watched, call) : run(call, NULL);
}

struct kernel_args {
  uint32_t version, count;
  void **bases, **begins;
  int64_t *sizes, *types;
  void **names, **mappers;
  uint64_t trips, flags;
  uint32_t teams[3], threads[3], shared_bytes;
};

enum { KERNEL_NOWAIT = 1, KERNEL_CUDA = 2 };

uint32_t ferry_launch_versions;

static inline int run_kernel(void *ident, void *caller, int64_t device, int32_t teams, int32_t threads, void *region_id,
                             const struct kernel_args *args) {
  struct ferry_call call;
  begin_call(&call, FERRY_TARGET, ident, caller, device);
  call.region_id = region_id;
  call.shape.teams[0] = teams, call.shape.threads[0] = threads, call.shape.version = args->version;
  if (!ferry_has_registered && ferry_count_devices()) ferry_enter();  // Go has the list of versions
  // Nothing more can be read of an unknown version, which Go refuses.
  if (args->version >= 32 || !(ferry_launch_versions >> args->version & 1)) return ferry_run(&call);
  call.maps =
      (struct ferry_maps){args->count, args->bases, args->begins, args->sizes, args->types, args->names, args->mappers};
  call.trips = args->trips;
  if (args->version > 1) {  // the first version ends with the trip count
    if (args->flags & KERNEL_CUDA) ferry_die("a CUDA-language kernel must be launched by llvmLaunchKernel");
    call.nowait = args->flags & KERNEL_NOWAIT;
    call.shape.shared_bytes = args->shared_bytes;
    call.shape.flags = args->flags & ~KERNEL_NOWAIT;
    for (int i = 1; i < 3; i++) call.shape.teams[i] = args->teams[i], call.shape.threads[i] = args->threads[i];
  }
  return ferry_run(&call);
}

int __tgt_target_kernel(void *ident, int64_t device, int32_t teams, int32_t threads, void *region_id,
                        struct kernel_args *args) {
  return run_kernel(ident, __builtin_return_address(0), device, teams, threads, region_id, args);
}

int __tgt_target_kernel_nowait(void *ident, int64_t device, int32_t teams, int32_t threads, void *region_id,
                               struct kernel_args *args, DEPENDENCES) {
  return run_kernel(ident, __builtin_return_address(0), device, teams, threads, region_id, args);
}

static inline void run_data(enum ferry_directive directive, bool nowait, void *ident, void *caller, int64_t device,
                            struct ferry_maps maps) {
  struct ferry_call call;
  begin_call(&call, directive, ident, caller, device);
  call.nowait = nowait, call.maps = maps;
  ferry_run(&call);
}

#define RUN(DIRECTIVE, NOWAIT, IDENT, NAMES, MAPPERS) \
  run_data(DIRECTIVE, NOWAIT, IDENT, __builtin_return_address(0), device, ROWS(NAMES, MAPPERS))

// The forms without a mapper are those of clang 10 and before.
#define DATA_ENTRY_POINTS(NAME, DIRECTIVE)                                                              \
  void __tgt_target_data_##NAME##_mapper(void *ident, int64_t device, NAMED_MAPS) {                     \
    RUN(DIRECTIVE, false, ident, names, mappers);                                                       \
  }                                                                                                     \
  void __tgt_target_data_##NAME##_nowait_mapper(void *ident, int64_t device, NAMED_MAPS, DEPENDENCES) { \
    RUN(DIRECTIVE, true, ident, names, mappers);                                                        \
  }                                                                                                     \
  void __tgt_target_data_##NAME(int64_t device, MAPS) { RUN(DIRECTIVE, false, NULL, NULL, NULL); }      \
  void __tgt_target_data_##NAME##_nowait(int64_t device, MAPS, DEPENDENCES) { RUN(DIRECTIVE, false, NULL, NULL, NULL); }

DATA_ENTRY_POINTS(begin, FERRY_DATA_BEGIN)
DATA_ENTRY_POINTS(end, FERRY_DATA_END)
DATA_ENTRY_POINTS(update, FERRY_DATA_UPDATE)
