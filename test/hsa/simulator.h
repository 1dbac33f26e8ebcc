// A stand-in for libhsa-runtime64.so, for tests only, with as much as LLVM 22's AMDGPU plugin needs.
// It is compiled against AMD's headers, which check each signature.
//
// Queues, copies and signal handlers run on threads of their own. Device memory is the host's.
// A call that breaks a rule says so on stderr and fails, or aborts if it has no status to return.
//
//   SIMULATOR_GPUS   their ISAs, such as "gfx90a gfx942:xnack+"; the default is "gfx90a"
//   SIMULATOR_LOG    a file to which each init, load, launch and shut down is appended
//   SIMULATOR_TWINS  a folder with any.so, the x86-64 build of the kernels and their variables
//
// A launch calls the kernel's twin once. A kernel without a twin does nothing, and a
// variable without one starts as zeros.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(hidden)

// The handles of agents. An agent's one memory pool and one ISA have its handle too.
enum { CPU = 1, FIRST_GPU = 2, MAX_GPUS = 8 };

struct gpu {
  char processor[32], isa[96];
};

extern struct gpu gpus[MAX_GPUS];
extern int gpu_count;
extern atomic_int users;  // calls of hsa_init, less those of hsa_shut_down

__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);
void complain(const char *function, const char *rule);

#define REQUIRE(HOLDS, STATUS) \
  if (!(HOLDS)) return complain(__func__, #HOLDS), HSA_STATUS_ERROR_##STATUS
#define INSIST(HOLDS) \
  if (!(HOLDS)) complain(__func__, #HOLDS), abort()

#define BETWEEN_INIT_AND_SHUT_DOWN (users > 0)
#define ENTER() REQUIRE(BETWEEN_INIT_AND_SHUT_DOWN, NOT_INITIALIZED)
#define ENTER_WITHOUT_STATUS() INSIST(BETWEEN_INIT_AND_SHUT_DOWN)

// Answers one attribute in a switch, through the parameter "value".
#define ANSWER(ATTRIBUTE, TYPE, ...) \
  case ATTRIBUTE:                    \
    return *(TYPE *)value = (TYPE){__VA_ARGS__}, HSA_STATUS_SUCCESS

// Returns the record whose address is the handle.
static inline void *record(uint64_t handle) { return (void *)handle; }

// A block is memory that a GPU can reach.
enum origin { ALLOCATED, LOCKED, VARIABLE };
void add_block(void *start, size_t size, enum origin origin);
bool remove_block(void *start, enum origin origin);
bool in_live_block(const void *start, size_t size);

void launch(const hsa_kernel_dispatch_packet_t *packet);

#pragma GCC visibility pop
