// What Go cannot do for an ELF image: use the dynamic loader and call a kernel.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Returns NULL on failure, with the loader's message in problem.
void *ferry_open_image(const char *path, char *problem, size_t capacity);
uintptr_t ferry_find_symbol(void *image, const char *name);
int ferry_close_image(void *image);
uintptr_t ferry_image_base(void *image);
// Reports whether a library that is loaded holds an address or, if symbol is not NULL, its own definition of that.
bool ferry_library_holds(const char *name, uintptr_t address, const char *symbol);

// Calls a function that takes count integers or pointers.
uintptr_t ferry_call_words(uintptr_t function, const uint64_t *args, size_t count);
