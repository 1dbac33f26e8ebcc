// go:build linux && amd64

// The entry points that compilers emit for target directives.
#include "../../devices/host/image.h"
#include "_cgo_export.h"
#include "libomp.h"

// The rows of one directive live on the stack. Compilers emit a few hundred at most.
enum { MAX_ROWS = 1 << 15, DEFAULT_DEVICE = -1 };

// While the slot holds a handle, libomp keeps the calling task unfinished and asks
// __tgt_target_nowait_query about it. It cannot do that without a task team.
static void **async_slot(void) {
  int32_t gtid = __kmpc_global_thread_num(NULL);
  return __kmpc_omp_has_task_team(gtid) ? __kmpc_omp_get_target_async_handle_ptr(gtid) : NULL;
}

void __tgt_target_nowait_query(void **slot) {
  ferry_enter();
  ferry_check(ferryQuery((uintptr_t)slot));
}

static int run(struct ferry_call *call) {
  if (call->maps.count < 0 || call->maps.count > MAX_ROWS)
    ferry_die("a directive has %lld list items; the limit is %d", (long long)call->maps.count, MAX_ROWS);
  struct ferry_thread *thread = ferry_enter();
  call->thread = thread->number;
  if (call->device == DEFAULT_DEVICE) call->device = omp_get_default_device();
  if (call->nowait) call->async_slot = async_slot();

  uint64_t component_ends[call->maps.count + 1], args[call->maps.count + 1];
  if (call->maps.mappers) ferry_expand_mappers(call, &thread->components, component_ends);
  call->args = args;
  int status = ferry_check(ferryDo(call));
  if (status == FERRY_OK && call->entry) {
    ferry_call_kernel(call->entry, args, call->arg_count);
    ferry_check(ferryFinish(thread->number));
  }
  return status;
}

struct kernel_args {
  uint32_t version, count;
  void **bases, **begins;
  int64_t *sizes, *types;
  void **names, **mappers;
  uint64_t trips, flags;
  uint32_t teams[3], threads[3], shared_bytes;
};

enum { KERNEL_NOWAIT = 1 };

int __tgt_target_kernel(void *ident, int64_t device, int32_t teams, int32_t threads, void *region_id,
                        struct kernel_args *args) {
  return run(&(struct ferry_call){
      .ident = ident,
      .caller = __builtin_return_address(0),
      .device = device,
      .directive = FERRY_TARGET,
      .nowait = args->flags & KERNEL_NOWAIT,
      .maps = {args->count, args->bases, args->begins, args->sizes, args->types, args->names, args->mappers},
      .region_id = region_id,
      .trips = args->trips,
      .teams = teams < 0 ? 1 : teams,
      .threads = threads,
      .shared_bytes = args->shared_bytes,
  });
}

#define MAPS int32_t count, void **bases, void **begins, int64_t *sizes, int64_t *types
#define NAMED_MAPS MAPS, void **names, void **mappers
// libomp has resolved the dependences before it calls a nowait entry point.
#define DEPENDENCES int32_t ndeps, void *deps, int32_t nnoalias, void *noalias

#define RUN_DATA(DIRECTIVE, NOWAIT, IDENT, NAMES, MAPPERS)        \
  run(&(struct ferry_call){.ident = (IDENT),                      \
                           .caller = __builtin_return_address(0), \
                           .device = device,                      \
                           .directive = (DIRECTIVE),              \
                           .nowait = (NOWAIT),                    \
                           .maps = {count, bases, begins, sizes, types, (NAMES), (MAPPERS)}})

#define DATA_ENTRY_POINTS(NAME, DIRECTIVE)                                                              \
  void __tgt_target_data_##NAME##_mapper(void *ident, int64_t device, NAMED_MAPS) {                     \
    RUN_DATA(DIRECTIVE, false, ident, names, mappers);                                                  \
  }                                                                                                     \
  void __tgt_target_data_##NAME##_nowait_mapper(void *ident, int64_t device, NAMED_MAPS, DEPENDENCES) { \
    RUN_DATA(DIRECTIVE, true, ident, names, mappers);                                                   \
  }

DATA_ENTRY_POINTS(begin, FERRY_DATA_BEGIN)
DATA_ENTRY_POINTS(end, FERRY_DATA_END)
DATA_ENTRY_POINTS(update, FERRY_DATA_UPDATE)
