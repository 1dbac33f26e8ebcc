// The parameter lists that the entry points for directives share.
#pragma once

#include "shim.h"

#define MAPS int32_t count, void **bases, void **begins, int64_t *sizes, int64_t *types
#define NAMED_MAPS MAPS, void **names, void **mappers
// libomp has resolved the dependences before it calls a nowait entry point.
#define DEPENDENCES int32_t ndeps, void *deps, int32_t nnoalias, void *noalias

// The arguments after MAPPERS set more fields of the call.
#define RUN(DIRECTIVE, NOWAIT, IDENT, NAMES, MAPPERS, ...)                                         \
  ferry_run(&(struct ferry_call){.ident = (IDENT),                                                 \
                                 .caller = __builtin_return_address(0),                            \
                                 .device = device,                                                 \
                                 .directive = (DIRECTIVE),                                         \
                                 .nowait = (NOWAIT),                                               \
                                 .maps = {count, bases, begins, sizes, types, (NAMES), (MAPPERS)}, \
                                 __VA_ARGS__})
