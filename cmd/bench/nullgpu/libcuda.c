// A libcuda.so.1 for one sm_90 GPU that does nothing, so that bench can time the runtimes above it.
// No kernel runs and no byte moves. A thread writes to shared memory only for its first launch, and
// for a new stretch of addresses. A result of 0 is success.
#include <elf.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_FOUND = 500, NOT_SUPPORTED = 801 };
enum { CONTEXT = 1, CACHE_LINES = 128, ALIGNMENT = 256, PAGE = 4096, STRETCH = 1 << 30 };

typedef uint64_t handle;

// Device addresses and handles lie above the host's addresses, and none is given out twice.
static handle distinct(size_t size) {
  static _Atomic handle unclaimed = 1UL << 48;
  static _Thread_local handle next, end;
  size = (size + ALIGNMENT) & -(size_t)ALIGNMENT;
  if (size > end - next) {
    next = atomic_fetch_add(&unclaimed, size + STRETCH);
    end = next + size + STRETCH;
  }
  return (next += size) - size;
}

// Each thread has a counter, which outlives it.
static _Atomic(struct counter *) counters;
struct counter {
  _Alignas(CACHE_LINES) atomic_long launches;
  struct counter *next;
};

int cuLaunchKernel(void) {
  static _Thread_local struct counter *own;
  if (!own) {
    own = aligned_alloc(CACHE_LINES, sizeof *own);
    if (!own) return OUT_OF_MEMORY;
    own->launches = 0, own->next = counters;
    while (!atomic_compare_exchange_weak(&counters, &own->next, own)) continue;
  }
  atomic_store_explicit(&own->launches, own->launches + 1, memory_order_relaxed);
  return 0;
}

long null_gpu_launches(void) {
  long total = 0;
  for (struct counter *c = counters; c; c = c->next) total += c->launches;
  return total;
}

// A stream is always idle, so what waits for one runs at once.
int cuLaunchHostFunc(handle stream, void (*function)(void *), void *data) { return function(data), 0; }

static _Thread_local handle current;

int cuCtxGetCurrent(handle *context) { return *context = current, 0; }
int cuCtxSetCurrent(handle context) { return current = context, 0; }
int cuCtxGetDevice(int *device) { return *device = 0, 0; }
int cuCtxGetLimit(size_t *value) { return *value = 1024, 0; }
int cuDevicePrimaryCtxRetain(handle *context) { return *context = CONTEXT, 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { return *flags = 0, *active = 0, 0; }

int cuDriverGetVersion(int *version) { return *version = 12060, 0; }
int cuGetErrorName(int error, const char **name) { return *name = "CUDA_ERROR", 0; }
int cuGetErrorString(int error, const char **text) { return *text = "the null GPU cannot do that", 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device) { return *device = 0, 0; }
int cuDeviceGetName(char *name, int length) { return (void)snprintf(name, length, "Null GPU"), 0; }
int cuDeviceGetUuid(char *id) { return memset(id, 1, 16), 0; }
int cuDeviceGetUuid_v2(char *id) { return cuDeviceGetUuid(id); }
int cuDeviceTotalMem_v2(size_t *bytes) { return *bytes = 80UL << 30, 0; }

// These are an H100's.
int cuDeviceGetAttribute(int *value, unsigned attribute) {
  enum { BLOCK = 2, GRID = 5, SHARED = 8, WARP = 10, PROCESSORS = 16, PROCESSOR_THREADS = 39, MAJOR = 75 };
  static const int values[] = {[BLOCK] = 1024,     [GRID] = INT32_MAX,         [SHARED] = 48 << 10, [WARP] = 32,
                               [PROCESSORS] = 132, [PROCESSOR_THREADS] = 2048, [MAJOR] = 9};
  return *value = attribute < sizeof values / sizeof *values ? values[attribute] : 0, 0;
}

int cuFuncGetAttribute(int *value, int attribute) {
  enum { MAX_THREADS = 0 };
  return *value = attribute == MAX_THREADS ? 1024 : 0, 0;
}

// LLVM asks for parameters until there are no more.
int cuFuncGetParamInfo(void) { return INVALID_VALUE; }

int cuStreamCreate(handle *stream) { return *stream = distinct(1), 0; }
int cuEventCreate(handle *event) { return *event = distinct(1), 0; }
int cuModuleGetFunction(handle *function) { return *function = distinct(1), 0; }
int cuMemAlloc_v2(handle *address, size_t size) { return *address = distinct(size), 0; }

int cuMemHostAlloc(void **address, size_t size) { return posix_memalign(address, PAGE, size) ? OUT_OF_MEMORY : 0; }
int cuMemAllocHost_v2(void **address, size_t size) { return cuMemHostAlloc(address, size); }
int cuMemFreeHost(void *address) { return free(address), 0; }
int cuPointerGetAttribute(void) { return INVALID_VALUE; }

// A module is a copy of its cubin, as LLVM checks the size of each variable that it writes.
int cuModuleLoadDataEx(char **module, const Elf64_Ehdr *image) {
  if (memcmp(image->e_ident, ELFMAG, SELFMAG) != 0) return NOT_SUPPORTED;
  size_t size = image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr);
  *module = malloc(size);
  return *module ? (memcpy(*module, image, size), 0) : OUT_OF_MEMORY;
}

int cuModuleUnload(char *module) { return free(module), 0; }

int cuModuleGetGlobal_v2(handle *address, size_t *size, const char *module, const char *name) {
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)module;
  const Elf64_Shdr *sections = (const Elf64_Shdr *)(module + header->e_shoff);
  for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
    if (table->sh_type != SHT_SYMTAB) continue;
    const Elf64_Sym *symbols = (const Elf64_Sym *)(module + table->sh_offset);
    for (const Elf64_Sym *s = symbols; s < symbols + table->sh_size / table->sh_entsize; s++) {
      if (strcmp(name, module + sections[table->sh_link].sh_offset + s->st_name) != 0) continue;
      if (size) *size = s->st_size;
      return *address = distinct(s->st_size), 0;
    }
  }
  return NOT_FOUND;
}

#define SUCCEEDS(NAME) \
  int NAME(void) { return 0; }

SUCCEEDS(cuInit)
SUCCEEDS(cuDevicePrimaryCtxSetFlags_v2)
SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuCtxSetLimit)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemcpyHtoDAsync_v2)
SUCCEEDS(cuMemcpyDtoHAsync_v2)
SUCCEEDS(cuMemcpyDtoDAsync_v2)
SUCCEEDS(cuMemsetD8Async)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamQuery)
SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventQuery)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuEventDestroy)
SUCCEEDS(cuEventDestroy_v2)

// A runtime takes no driver that lacks one of these, though no workload leads to them.
#define FAILS(NAME) \
  int NAME(void) { return NOT_SUPPORTED; }

FAILS(cuDeviceCanAccessPeer)
FAILS(cuCtxEnablePeerAccess)
FAILS(cuOccupancyMaxPotentialBlockSize)
FAILS(cuStreamAddCallback)
FAILS(cuMemAllocManaged)
FAILS(cuMemHostRegister_v2)
FAILS(cuMemHostUnregister)
FAILS(cuMemAllocAsync)
FAILS(cuMemFreeAsync)
FAILS(cuMemAddressReserve)
FAILS(cuMemAddressFree)
FAILS(cuMemCreate)
FAILS(cuMemRelease)
FAILS(cuMemMap)
FAILS(cuMemUnmap)
FAILS(cuMemSetAccess)
FAILS(cuMemGetInfo)
FAILS(cuMemGetAllocationGranularity)
FAILS(cuMemcpyHtoD_v2)
FAILS(cuMemcpyDtoH_v2)
FAILS(cuMemcpyPeerAsync)
FAILS(cuMemsetD16Async)
FAILS(cuMemsetD32Async)
FAILS(cuMemsetD2D8Async)
FAILS(cuMemsetD2D16Async)
FAILS(cuMemsetD2D32Async)
