// What the shim needs from libomp. Each reads the calling thread's state.
// They are weak, so that the package builds on a machine without libomp.
#pragma once

#define FROM_LIBOMP __attribute__((weak))

FROM_LIBOMP int omp_get_default_device(void);
FROM_LIBOMP int __kmpc_get_target_offload(void);
