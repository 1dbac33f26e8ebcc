// What Go cannot do for an ELF image: use the dynamic loader.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Returns NULL on failure, with the loader's message in problem.
void *ferry_open_image(const char *path, char *problem, size_t capacity);
uintptr_t ferry_find_symbol(void *image, const char *name);
int ferry_close_image(void *image);
uintptr_t ferry_image_base(void *image);
// A library is known by the dynamic loader's record of it, or is NULL.
void *ferry_library_named(const char *name);
void *ferry_library_at(uintptr_t address);
const char *ferry_library_path(void *library);
// Returns the address of a symbol in a library or in one that it needs, or 0.
uintptr_t ferry_find_in_library(void *library, const char *name);
