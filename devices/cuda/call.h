// A goroutine may change threads between two calls into C, and a CUDA context belongs
// to a thread. So one call both makes the context current and uses it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Every parameter of the functions that ferry calls is an integer or a pointer.
struct ferry_cuda_call {
  uintptr_t function, context, get_current, set_current;
  bool stays_current;
  uintptr_t args[11];
};

// A context that was current is current again afterwards, unless the new one is to stay.
static inline int ferry_cuda_call(struct ferry_cuda_call c) {
  typedef uintptr_t word;
  int (*set_current)(word) = (int (*)(word))c.set_current;
  word theirs = 0, *a = c.args;
  int result = c.context ? ((int (*)(word *))c.get_current)(&theirs) : 0;
  if (!result && c.context != theirs) result = set_current(c.context);
  if (result) return result;
  result = ((int (*)(word, word, word, word, word, word, word, word, word, word, word))c.function)(
      a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
  if (theirs && theirs != c.context && !c.stays_current) set_current(theirs);
  return result;
}
