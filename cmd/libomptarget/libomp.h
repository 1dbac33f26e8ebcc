// What the shim needs from libomp. Each reads the calling thread's state.
// They are weak, so that the package builds on a machine without libomp.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define FROM_LIBOMP __attribute__((weak))

FROM_LIBOMP int omp_get_default_device(void);
FROM_LIBOMP int __kmpc_get_target_offload(void);
FROM_LIBOMP int32_t __kmpc_global_thread_num(void *ident);
FROM_LIBOMP bool __kmpc_omp_has_task_team(int32_t gtid);
FROM_LIBOMP void **__kmpc_omp_get_target_async_handle_ptr(int32_t gtid);
