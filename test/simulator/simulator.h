// A strict stand-in for libcuda.so.1, for tests only. It is compiled against NVIDIA's
// cuda.h, which checks each signature and selects each symbol's version.
//
// Each stream has a thread. Device memory faults when the host touches it, and no
// address is given out twice. A large copy of pageable memory blocks, as it may on a GPU.
// A call that breaks a rule fails, and says so on stderr.
//
//   SIMULATOR_GPUS    their compute capabilities, such as "90 80"; the default is "90"
//   SIMULATOR_MEMORY  the MiB of each; the default is 8192
//   SIMULATOR_LOG     a file that gets each launch, and at exit the count of each call
//   SIMULATOR_FAULT   the result with which the kernel "fault" fails; the default is 700
//   SIMULATOR_DLOPEN  if set, making a context waits for another thread that calls dlopen
//   SIMULATOR_TWINS   a folder of x86-64 builds of the kernels, each PROGRAM.so, or else any.so
//
// A kernel without a twin does nothing, and one named "fault" makes its context fail.
// While a twin runs, the host can touch device memory too.
#pragma once

#include <cuda.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(hidden)

enum { MAX_GPUS = 8, MAX_WORDS = 256, BLOCK_SHARED = 48 << 10, MAX_BLOCK_SHARED = 227 << 10 };

struct CUctx_st {
  int sm;
  atomic_int retained;
  atomic_size_t allocated;
  _Atomic CUresult fault;
};

extern struct CUctx_st gpus[MAX_GPUS];
extern int gpu_count;
extern size_t gpu_memory;
extern _Thread_local CUcontext current;
extern FILE *log_file;

struct counter {
  const char *name;
  atomic_long calls;
  struct counter *next;
};

const char *setting(const char *name, const char *otherwise);
void count(struct counter *counter);
CUresult refuse(CUresult result, const char *function, const char *rule);

#define REQUIRE(HOLDS, RESULT) \
  if (!(HOLDS)) return refuse(CUDA_ERROR_##RESULT, __func__, #HOLDS)

// Starts a function that needs cuInit.
#define ENTER()                                       \
  static struct counter counter = {.name = __func__}; \
  count(&counter);                                    \
  REQUIRE(gpu_count > 0, NOT_INITIALIZED)

// Starts a function that needs a current context that has not failed.
#define ENTER_CONTEXT()                                       \
  ENTER();                                                    \
  REQUIRE(current && current->retained > 0, INVALID_CONTEXT); \
  if (current->fault) return current->fault

// Work is freed once it has run.
struct work {
  void (*run)(struct work *);
  CUcontext context;
  struct work *next;
};

CUresult enqueue(CUstream stream, struct work *work, const char *function);
// Waits for the work that a live stream has been given.
void await_stream(CUstream stream);

// Returns the simulator's own view of bytes that lie in one live block of a context, or NULL.
char *device_bytes(CUcontext context, CUdeviceptr address, size_t size);
bool is_device_address(uintptr_t address);
CUdeviceptr allocate(CUcontext context, size_t size);
// Makes a twin's variable count as device memory.
void adopt(CUcontext context, void *variable, size_t size);
void release(CUdeviceptr address);
void expose_memory(bool exposed);

#pragma GCC visibility pop
