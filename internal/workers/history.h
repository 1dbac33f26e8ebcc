// What the process remembers of a place in the program, to guess its next run. Nothing here
// is needed for a right result, so threads overwrite one another's notes, and some get lost.
#pragma once

#include "workers.h"

#pragma GCC visibility push(hidden)

struct ferry_site {
  _Atomic uintptr_t code;
  _Atomic float cost;     // in ticks for each trip of its loop, or 0 if it has not run
  _Atomic float leisure;  // for a deferred directive, the ticks until its thread waited
  _Atomic uint32_t traits;
};

struct ferry_site *ferry_site_of(uintptr_t code);

// A note moves by a bounded factor, as one run may only have been interrupted. It rises faster than it
// falls, since to mistake long work for brief is the dearer error. Threads share these lines, so it is written only
// when it differs.
static inline void ferry_note_time(_Atomic float *note, float ticks) {
  float known = *note, highest = known * 3, lowest = known / 2;
  if (ticks < known * 1.25F && ticks > known / 1.25F) return;
  if (known) ticks = ticks > highest ? highest : ticks < lowest ? lowest : ticks;
  atomic_store_explicit(note, ticks, memory_order_relaxed);
}

static inline void ferry_note_traits(struct ferry_site *site, uint32_t traits) {
  if (site->traits != traits) site->traits = traits;
}

#pragma GCC visibility pop
