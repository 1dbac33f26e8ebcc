// LLVM's runtime looks these up, and calls none of them in the tests.
#include <stdlib.h>

#define UNUSED(NAME) \
  void NAME(void) { abort(); }

UNUSED(cuMemAllocAsync)
UNUSED(cuMemFreeAsync)
UNUSED(cuMemAddressReserve)
UNUSED(cuMemAddressFree)
UNUSED(cuMemCreate)
UNUSED(cuMemRelease)
UNUSED(cuMemMap)
UNUSED(cuMemUnmap)
UNUSED(cuMemSetAccess)
UNUSED(cuMemGetInfo)
UNUSED(cuMemGetAllocationGranularity)
UNUSED(cuMemcpyHtoD_v2)
UNUSED(cuMemcpyDtoH_v2)

// It asks for this one in its first version.
int cuEventDestroy_v2(void *event);
int cuEventDestroy(void *event) { return cuEventDestroy_v2(event); }
