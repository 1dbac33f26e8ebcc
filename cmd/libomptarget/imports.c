// go:build linux && amd64

// libomp comes before ferry in a program's link order, so to export one of its routines is not enough.
// Each file with device code has its imports of a few of them changed as it registers.
#include <link.h>
#include <string.h>

#include "libomp.h"
#include "tool.h"

// The header of one version of LLVM may be paired with the libomp of another, as Debian 12 does.
static uintptr_t init_allocator(uintptr_t space, int count, void *traits) {
  return omp_init_allocator(ferry_memory_space(space), count, traits);
}

const void *ferry_plain_routine(const char *name) {
  if (ferry_libomps_lookup && !strcmp(name, "__kmpc_omp_target_task_alloc")) return ferry_new_tools_task;
  return ferry_tasking_routine(name);
}

static const void *replacement_for(const char *name, const void *own, void *has_cuda_language) {
  if (own) return NULL;
  if (!strcmp(name, "llvmLaunchKernel")) *(bool *)has_cuda_language = true;
  return strcmp(name, "omp_init_allocator") ? ferry_streams_routine(name) : (const void *)init_allocator;
}

bool ferry_rebind_imports(const void *address_in_file) {
  bool has_cuda_language = false;
  ferry_rebind(address_in_file, replacement_for, &has_cuda_language);
  return has_cuda_language;
}

// No device image comes before this file in the loader's list.
static const struct link_map *last_at_arrival;

__attribute__((constructor)) static void note_last_file(void) {
  for (const struct link_map *file = _r_debug.r_map; file; file = file->l_next) last_at_arrival = file;
}

// Libraries that dlopen has loaded may have another OpenMP runtime.
static const struct link_map *last_linked_file(void) {
  const struct link_map *file = ferry_came_with_the_program ? _r_debug.r_map : NULL;
  while (file && file != last_at_arrival) file = file->l_next;
  return file ? file : _r_debug.r_map;
}

static _Atomic bool has_rebound_linked_files;

static void rebind_linked_files(uintptr_t unused) {
  if (has_rebound_linked_files) return;
  for (const struct link_map *file = last_linked_file(); file; file = file->l_prev)
    if (file->l_ld != _DYNAMIC) ferry_rebind_file(file, replacement_for, &(bool){false});
  has_rebound_linked_files = true;
}

void ferry_rebind_linked_files(void) {
  if (!has_rebound_linked_files) ferry_with_loader_lock(rebind_linked_files, 0);
}
