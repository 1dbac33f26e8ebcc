// The parameter lists that the entry points for directives share.
#pragma once

#include "shim.h"

#define MAPS int32_t count, void **bases, void **begins, int64_t *sizes, int64_t *types
#define NAMED_MAPS MAPS, void **names, void **mappers
// libomp has resolved the dependences before it calls a nowait entry point.
#define DEPENDENCES int32_t ndeps, void *deps, int32_t nnoalias, void *noalias

static inline void begin_call(struct ferry_call *call, enum ferry_directive directive, void *ident, void *caller,
                              int64_t device) {
  *call = ferry_blank_call;
  call->directive = directive, call->ident = ident, call->caller = caller, call->device = device;
}

// The rows among an entry point's parameters.
#define ROWS(NAMES, MAPPERS) ((struct ferry_maps){count, bases, begins, sizes, types, (NAMES), (MAPPERS)})
