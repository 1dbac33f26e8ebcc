// go:build linux && amd64

// libomp comes before ferry in a program's link order, so to export one of its routines is not enough.
// Each file with device code has its imports of a few of them changed as it registers.
#include <string.h>

#include "libomp.h"
#include "tool.h"

// The header of one version of LLVM may be paired with the libomp of another, as Debian 12 does.
static uintptr_t init_allocator(uintptr_t space, int count, void *traits) {
  return omp_init_allocator(ferry_memory_space(space), count, traits);
}

static const void *replacement_for(const char *name, const void *own, void *has_cuda_language) {
  if (own) return NULL;
  if (!strcmp(name, "llvmLaunchKernel")) *(bool *)has_cuda_language = true;
  if (ferry_libomps_lookup && !strcmp(name, "__kmpc_omp_target_task_alloc")) return ferry_new_tools_task;
  return strcmp(name, "omp_init_allocator") ? ferry_tasking_routine(name) : (const void *)init_allocator;
}

bool ferry_rebind_imports(const void *address_in_file) {
  bool has_cuda_language = false;
  ferry_rebind(address_in_file, replacement_for, &has_cuda_language);
  return has_cuda_language;
}
