// go:build linux && amd64

// A Fortran program's device code links only if these are exported. A host device binds its image to the kernels'
// runtime instead. So these serve an image that LLVM's plugin has loaded, and run it on one thread.
#include <string.h>

#include "libomp.h"
#include "shim.h"

// -1 tells the caller to run the region.
int32_t __kmpc_target_init(void) { return -1; }
void __kmpc_target_deinit(void) {}

// The region's barriers and reductions go to libomp, where they must not meet the host's team.
void __kmpc_parallel_60(void *ident, int32_t thread, int32_t condition, int32_t threads, int32_t bind, uintptr_t code,
                        void *wrapper, const uint64_t *args, int64_t count) {
  int32_t id = __kmpc_global_thread_num(&ferry_nowhere), number = 0;
  uint64_t words[2 + count];
  words[0] = (uintptr_t)&id, words[1] = (uintptr_t)&number;
  memcpy(words + 2, args, count * sizeof *args);
  __kmpc_serialized_parallel(&ferry_nowhere, id);
  ferry_call_words(code, words, 2 + count);
  __kmpc_end_serialized_parallel(&ferry_nowhere, id);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define LOOP(NAME, COUNT)                                                            \
  void NAME(void *ident, void (*body)(COUNT, void *), void *argument, COUNT trips) { \
    for (COUNT i = 0; i < trips; i++) body(i, argument);                             \
  }
// NOLINTEND(bugprone-macro-parentheses)

LOOP(__kmpc_for_static_loop_4u, uint32_t)
LOOP(__kmpc_for_static_loop_8u, uint64_t)
LOOP(__kmpc_distribute_static_loop_4u, uint32_t)
LOOP(__kmpc_distribute_static_loop_8u, uint64_t)
LOOP(__kmpc_distribute_for_static_loop_4u, uint32_t)
LOOP(__kmpc_distribute_for_static_loop_8u, uint64_t)
