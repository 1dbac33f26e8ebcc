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
UNUSED(cuMemsetD16Async)
UNUSED(cuMemsetD32Async)
UNUSED(cuMemsetD2D8Async)
UNUSED(cuMemsetD2D16Async)
UNUSED(cuMemsetD2D32Async)
UNUSED(cuStreamAddCallback)
UNUSED(cuEventQuery)
UNUSED(cuOccupancyMaxPotentialBlockSize)

// It asks for these in their first versions.
int cuEventDestroy_v2(void *event), cuDeviceGetUuid_v2(void *id, int device), cuDeviceTotalMem_v2(size_t *bytes, int device);
int cuDeviceGetUuid(void *id, int device) { return cuDeviceGetUuid_v2(id, device); }
int cuDeviceTotalMem(size_t *bytes, int device) { return cuDeviceTotalMem_v2(bytes, device); }
int cuEventDestroy(void *event) { return cuEventDestroy_v2(event); }
int cuMemAllocHost_v2(void **address, size_t size);
int cuMemAllocHost(void **address, size_t size) { return cuMemAllocHost_v2(address, size); }
