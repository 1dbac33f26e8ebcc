// The way into LLVM's library.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Opens and starts the library at a path. It returns NULL, or a message that the caller frees.
char *ferry_llvm_open(const char *path, void **library);

// Gives the answer to the library's own questions about its number of devices.
void ferry_llvm_set_count(int devices);

// Has the library end when the process exits, before anything that has been started so far.
void ferry_llvm_end_at_exit(void *library);

struct ferry_llvm_outcome {
  uintptr_t result;
  bool has_ended;  // so the call was not made
};

// Every parameter of the functions that ferry calls is an integer or a pointer. call_out is that of platform.Process.
struct ferry_llvm_outcome ferry_llvm_call(uintptr_t call_out, uintptr_t function, uintptr_t a, uintptr_t b, uintptr_t c,
                                          uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, uintptr_t h, uintptr_t i);
