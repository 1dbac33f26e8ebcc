// go:build linux && amd64

// libomp comes before ferry in a program's link order, so to export one of its routines is not enough.
// Each file with device code has its imports of a few of them changed as it registers.
#include <string.h>

#include "libomp.h"
#include "shim.h"

// The header of one version of LLVM may be paired with the libomp of another, as Debian 12 does.
static uintptr_t init_allocator(uintptr_t space, int count, void *traits) {
  return omp_init_allocator(ferry_memory_space(space), count, traits);
}

static const void *replacement_for(const char *name, const void *own, void *data) {
  if (own) return NULL;
  return strcmp(name, "omp_init_allocator") ? ferry_tasking_routine(name) : (const void *)init_allocator;
}

void ferry_rebind_imports(const void *address_in_file) { ferry_rebind(address_in_file, replacement_for, NULL); }

static const void *note_launch(const char *name, const void *own, void *found) {
  if (!own && !strcmp(name, "llvmLaunchKernel")) *(bool *)found = true;
  return NULL;
}

bool ferry_has_cuda_language(const void *address_in_file) {
  bool found = false;
  ferry_rebind(address_in_file, note_launch, &found);
  return found;
}
