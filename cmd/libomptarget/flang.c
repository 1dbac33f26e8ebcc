// go:build linux && amd64

// A Fortran program's device code links only if these are exported. Its image is bound to them as it is loaded.
#include "../../devices/host/internal/kernelrt/flang.h"

#define EXPORT(NAME, CODE) \
  __asm__(".pushsection .text; .globl " #NAME "; .type " #NAME ", @function; " #NAME ": jmp " #CODE "; .popsection");

FERRY_FLANG_ROUTINES(EXPORT)
