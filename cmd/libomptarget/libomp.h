// What the shim needs from libomp. Each reads the calling thread's state.
// They are weak, so that the package builds on a machine without libomp.
#pragma once

#include "../../internal/omp/nowait/tasking.h"

// Programs bind some routines to libomp, which forwards them to the libraries that
// were loaded after it. A preloaded ferry is not among those, so it answers to libomp's version too.
// That needs an address of its own, or the linker drops the first version.
#define IN_LIBOMP_TOO(NAME)                                                                        \
  __asm__(".pushsection .text; .globl " #NAME ".libomp; .type " #NAME ".libomp, @function; " #NAME \
          ".libomp: jmp " #NAME "@PLT; .symver " #NAME ".libomp, " #NAME "@VERSION, remove; .popsection")

FROM_LIBOMP int __kmpc_get_target_offload(void);
FROM_LIBOMP int32_t __kmpc_global_num_threads(void *ident);
FROM_LIBOMP int __kmpc_pause_resource(int kind);
FROM_LIBOMP void __kmpc_serialized_parallel(void *ident, int32_t thread);
FROM_LIBOMP void __kmpc_end_serialized_parallel(void *ident, int32_t thread);
FROM_LIBOMP int omp_get_cancellation(void);
FROM_LIBOMP uintptr_t omp_init_allocator(uintptr_t space, int count, void *traits);
FROM_LIBOMP void ompt_libomp_connect(void *result);

void __tgt_rtl_init(void);

#pragma GCC visibility push(hidden)

// Connects a tool, which starts libomp. Reports whether libomp has found __tgt_target_nowait_query.
bool ferry_start_libomp(void *tool);
extern _Atomic bool ferry_libomp_has_started;
// False if dlopen has loaded ferry.
extern bool ferry_came_with_the_program;
// True once libomp has looked up one of ferry's routines and called it.
extern _Atomic bool ferry_is_seen_by_libomp;

#pragma GCC visibility pop
