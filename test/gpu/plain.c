// Launch rate and bandwidth of the driver alone, with a stream for each thread.
#include <cuda.h>

#include "measure.h"

#define MUST(CALL) check((CALL) == CUDA_SUCCESS, #CALL)

static const char ptx[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .entry increment(.param .u64 word) {\n"
    "  .reg .u64 at, value; ld.param.u64 at, [word];\n"
    "  ld.u64 value, [at]; add.u64 value, value, 1; st.u64 [at], value; ret;\n"
    "}\n";
static CUcontext context;
static CUfunction increment;

static void start(void) {
  CUdevice device;
  CUmodule module;
  MUST(cuInit(0));
  MUST(cuDeviceGet(&device, 0));
  MUST(cuDevicePrimaryCtxRetain(&context, device));
  MUST(cuCtxSetCurrent(context));
  MUST(cuModuleLoadDataEx(&module, ptx, 0, NULL, NULL));
  MUST(cuModuleGetFunction(&increment, module, "increment"));
}

static CUstream prepare(CUdeviceptr *block, size_t size) {
  CUstream stream;
  MUST(cuCtxSetCurrent(context));
  MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  MUST(cuMemAlloc(block, size));
  return stream;
}

static void launches(long *words) {
  CUdeviceptr block;
  CUstream stream = prepare(&block, sizeof *words);
  MUST(cuMemcpyHtoDAsync(block, words, sizeof *words, stream));
  while (step()) {
    MUST(cuLaunchKernel(increment, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&block}, NULL));
    MUST(cuStreamSynchronize(stream));
  }
  MUST(cuMemcpyDtoHAsync(words, block, sizeof *words, stream));
  MUST(cuStreamSynchronize(stream));
}

static void bandwidth(char *bytes) {
  CUdeviceptr block;
  CUstream stream = prepare(&block, BULK);
  while (step()) {
    MUST(cuMemcpyHtoDAsync(block, bytes, BULK, stream));
    MUST(cuStreamSynchronize(stream));
    bytes[0] = bytes[BULK - 1] = 0;
    MUST(cuMemcpyDtoHAsync(bytes, block, BULK, stream));
    MUST(cuStreamSynchronize(stream));
  }
}
