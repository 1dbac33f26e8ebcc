// A goroutine may change threads between two calls into C, and a CUDA context belongs
// to a thread. So one call both makes the context current and uses it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct ferry_cuda_context {
  uintptr_t id, get_current, set_current;
  bool stays_current;
};

// Every parameter of the functions that ferry calls is an integer or a pointer.
struct ferry_cuda_call {
  uintptr_t function, args[11];
};

struct ferry_cuda_outcome {
  int index, code;  // of the call that failed
};

// Makes the calls up to one that fails. A context that was current is current again afterwards, unless the new one is
// to stay.
static inline struct ferry_cuda_outcome ferry_cuda_call_all(struct ferry_cuda_context c,
                                                            const struct ferry_cuda_call *calls, int count) {
  typedef uintptr_t word;
  int (*set_current)(word) = (int (*)(word))c.set_current;
  word theirs = 0;
  struct ferry_cuda_outcome outcome = {0, c.id ? ((int (*)(word *))c.get_current)(&theirs) : 0};
  if (!outcome.code && c.id != theirs) outcome.code = set_current(c.id);
  if (outcome.code) return outcome;
  for (; outcome.index < count; outcome.index++) {
    const word *a = calls[outcome.index].args;
    outcome.code =
        ((int (*)(word, word, word, word, word, word, word, word, word, word, word))calls[outcome.index].function)(
            a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
    if (outcome.code) break;
  }
  if (theirs && theirs != c.id && !c.stays_current) set_current(theirs);
  return outcome;
}
