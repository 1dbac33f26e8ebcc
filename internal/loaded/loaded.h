#pragma once

#include <stdbool.h>
#include <stdint.h>

// An executable or shared library in memory, and the readable segment that holds some address.
struct ferry_file {
  uintptr_t begin, end, segment;
  bool is_writable;  // at that address
  const char *path;  // empty for the executable
};

#pragma GCC visibility push(hidden)

// Returns the file and the segment that hold an address. If none does, the three addresses are that one.
struct ferry_file ferry_file_at(uintptr_t address);

// Returns the code that a file is to call for a name, or NULL to leave that as it is. own is
// the file's own definition, if it has one, in place of which the dynamic loader may have found another's.
typedef const void *ferry_binder(const char *name, const void *own, void *data);

// Asks the binder about each function or variable that a file reaches through the dynamic loader.
void ferry_rebind(const void *address_in_file, ferry_binder *binder, void *data);
// The same, without the loader's lock.
struct link_map;
void ferry_rebind_file(const struct link_map *file, ferry_binder *binder, void *data);

#pragma GCC visibility pop
