// Devices, contexts and errors.
#include <dlfcn.h>

#include "simulator.h"

struct CUctx_st gpus[MAX_GPUS];
int gpu_count;
size_t gpu_memory;
_Thread_local CUcontext current;
FILE *log_file;
static _Atomic(struct counter *) counters;

void count(struct counter *counter) {
  if (counter->calls++ > 0) return;
  counter->next = counters;
  while (!atomic_compare_exchange_weak(&counters, &counter->next, counter)) continue;
}

__attribute__((destructor)) static void log_counts(void) {
  for (struct counter *c = counters; c && log_file; c = c->next) fprintf(log_file, "calls %s %ld\n", c->name, c->calls);
}

CUresult refuse(CUresult result, const char *function, const char *rule) {
  fprintf(stderr, "simulated libcuda: %s: broken rule: %s\n", function, rule);
  return result;
}

const char *setting(const char *name, const char *otherwise) { return getenv(name) ? getenv(name) : otherwise; }

static void start(void) {
  const char *list = setting("SIMULATOR_GPUS", "90");
  for (char *end; gpu_count < MAX_GPUS && (gpus[gpu_count].sm = (int)strtol(list, &end, 10)); list = end) gpu_count++;
  gpu_memory = strtoul(setting("SIMULATOR_MEMORY", "8192"), NULL, 10) << 20;
  if (getenv("SIMULATOR_LOG")) log_file = fopen(getenv("SIMULATOR_LOG"), "w");
  if (log_file) setlinebuf(log_file);  // a Go program ends without flushing it
}

CUresult cuInit(unsigned flags) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  REQUIRE(flags == 0, INVALID_VALUE);
  pthread_once(&once, start);
  return gpu_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(ERROR) \
  if (error == CUDA_ERROR_##ERROR) return *name = "CUDA_ERROR_" #ERROR, CUDA_SUCCESS
  NAME(INVALID_VALUE);
  NAME(OUT_OF_MEMORY);
  NAME(NO_DEVICE);
  NAME(INVALID_CONTEXT);
  NAME(INVALID_HANDLE);
  NAME(INVALID_PTX);
  NAME(NO_BINARY_FOR_GPU);
  NAME(NOT_FOUND);
  NAME(ILLEGAL_ADDRESS);
  return *name = NULL, CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) { return *text = "simulated", CUDA_SUCCESS; }

// A device's handle is not its ordinal.
enum { FIRST_HANDLE = 100 };
#define ENTER_DEVICE() \
  ENTER();             \
  REQUIRE(device >= FIRST_HANDLE && device < FIRST_HANDLE + gpu_count, INVALID_DEVICE)
#define GPU (&gpus[device - FIRST_HANDLE])

CUresult cuDeviceGetCount(int *devices) {
  ENTER();
  return *devices = gpu_count, CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  ENTER();
  REQUIRE(ordinal >= 0 && ordinal < gpu_count, INVALID_DEVICE);
  return *device = FIRST_HANDLE + ordinal, CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  ENTER_DEVICE();
  return snprintf(name, length, "Simulated GPU"), CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *id, CUdevice device) {
  ENTER_DEVICE();
  return memset(id, device, sizeof *id), CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  ENTER_DEVICE();
  return *bytes = gpu_memory, CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  ENTER_DEVICE();
#define ANSWER(ATTRIBUTE, VALUE) \
  if (attribute == CU_DEVICE_ATTRIBUTE_##ATTRIBUTE) return *value = (VALUE), CUDA_SUCCESS
  ANSWER(MAX_GRID_DIM_X, INT32_MAX);
  ANSWER(MAX_BLOCK_DIM_X, 1024);
  ANSWER(MAX_SHARED_MEMORY_PER_BLOCK, BLOCK_SHARED);
  ANSWER(WARP_SIZE, 32);
  ANSWER(MULTIPROCESSOR_COUNT, 132);
  ANSWER(MAX_THREADS_PER_MULTIPROCESSOR, 2048);
  ANSWER(COMPUTE_CAPABILITY_MAJOR, GPU->sm / 10);
  ANSWER(COMPUTE_CAPABILITY_MINOR, GPU->sm % 10);
  ANSWER(PAGEABLE_MEMORY_ACCESS, 0);
  return refuse(CUDA_ERROR_INVALID_VALUE, __func__, "the attribute is simulated");
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
  ENTER_DEVICE();
  return *can = device != peer, CUDA_SUCCESS;
}

static void *open_library(void *unused) { return dlopen("libm.so.6", RTLD_NOW); }

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  ENTER_DEVICE();
  pthread_t other;
  if (getenv("SIMULATOR_DLOPEN") && !pthread_create(&other, NULL, open_library, NULL)) pthread_join(other, NULL);
  return GPU->retained++, *context = GPU, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ENTER_DEVICE();
  REQUIRE(GPU->retained-- > 0, INVALID_CONTEXT);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  ENTER_DEVICE();
  return *flags = 0, *active = GPU->retained > 0, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  ENTER_DEVICE();
  REQUIRE(flags == CU_CTX_SCHED_SPIN || flags == CU_CTX_SCHED_BLOCKING_SYNC, INVALID_VALUE);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  ENTER();
  return *context = current, CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER();
  REQUIRE(!context || (context >= gpus && context < gpus + gpu_count), INVALID_CONTEXT);
  return current = context, CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  ENTER_CONTEXT();
  return *device = FIRST_HANDLE + (int)(current - gpus), CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit) {
  ENTER_CONTEXT();
  return *value = 1024, CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  ENTER_CONTEXT();
  REQUIRE(limit == CU_LIMIT_STACK_SIZE || limit == CU_LIMIT_MALLOC_HEAP_SIZE, UNSUPPORTED_LIMIT);
  if (log_file) fprintf(log_file, "limit %s %zu\n", limit == CU_LIMIT_STACK_SIZE ? "stack" : "heap", value);
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(peer != current && peer->retained > 0 && flags == 0, INVALID_VALUE);
  return CUDA_SUCCESS;
}
