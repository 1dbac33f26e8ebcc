// What the shim's files share with one another and with Go.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Mirrors omp.Status.
enum ferry_status { FERRY_OK, FERRY_FALL_BACK, FERRY_FAILED, FERRY_FATAL };

// Mirrors abi.Directive.
enum ferry_directive { FERRY_DATA_BEGIN, FERRY_DATA_END, FERRY_DATA_UPDATE, FERRY_TARGET };

// Mirrors abi.Item.
struct ferry_component {
  void *base, *begin;
  int64_t size, type;
  void *name;
};

// Mirrors abi.Maps.
struct ferry_maps {
  int64_t count;
  void **bases, **begins;
  int64_t *sizes, *types;
  void **names, **mappers;
};

// Mirrors abi.Call.
struct ferry_call {
  uint64_t thread;
  void *ident, *caller;
  int64_t device;
  uint32_t directive, nowait;
  struct ferry_maps maps;
  void **async_slot;

  struct ferry_component *components;
  uint64_t *component_ends;

  void *region_id;
  uint64_t trips;
  uint32_t teams, threads, shared_bytes, unused;

  uintptr_t entry;
  uint64_t *args;
  uint64_t arg_count;
};

// A growing list of the components that mappers push.
struct ferry_components {
  struct ferry_component *items;
  size_t count, capacity;
};

// The shim's state for one of the program's threads.
struct ferry_thread {
  uint64_t number;
  struct ferry_components components;
  struct ferry_thread *next_idle;
};

// Returns the calling thread's state. Every way into Go starts here.
struct ferry_thread *ferry_enter(void);

// Aborts for FERRY_FATAL, and otherwise returns status.
int ferry_check(int status);

// Prints an error and aborts, for the few failures that arise in C.
_Noreturn void ferry_die(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Runs the call's mappers. ends has room for one count per row.
void ferry_expand_mappers(struct ferry_call *call, struct ferry_components *components, uint64_t *ends);
