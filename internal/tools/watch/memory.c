// go:build linux && amd64

// The watcher's own memory. In the program's heap it would share pages that are closed, and each use would be a step.
#include <string.h>
#include <sys/mman.h>

#include "parts.h"

void *ferry_map_pages(size_t size) {
  long pages = ferry_syscall(SYS_mmap, 0, (long)size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return pages < 0 ? NULL : (void *)pages;
}

// Each size is rounded up to a power of two, which has a list of unused blocks. The lock of the pages guards those.
enum { SMALLEST = 32, SLAB = 64 << 10 };
static void *unused[64];

static int class_of(size_t size) { return 64 - __builtin_clzl(higher(size, SMALLEST) - 1); }

void ferry_give_memory(void *block, size_t size) {
  ferry_lock_pages();
  *(void **)block = unused[class_of(size)];
  unused[class_of(size)] = block;
  ferry_unlock_pages();
}

void *ferry_take_memory(size_t size) {
  size_t rounded = 1UL << class_of(size), slab_size = higher(rounded, SLAB);
  void **list = &unused[class_of(size)];
  ferry_lock_pages();
  char *slab = *list ? NULL : ferry_map_pages(slab_size);
  for (size_t offset = 0; slab && offset < slab_size; offset += rounded) ferry_give_memory(slab + offset, size);
  void *block = *list;
  if (block) *list = *(void **)block;
  ferry_unlock_pages();
  return block ? memset(block, 0, size) : NULL;
}
