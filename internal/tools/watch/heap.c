// go:build linux && amd64

// Knows the blocks that the program has allocated, so that a section or a pointer can be held against them.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "parts.h"

// The usual names may lead to an executable's stubs, and from there back here.
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);
void __libc_free(void *);

// A page has a size for each place where a block could start. Larger blocks go unrecorded.
enum { GRAIN = 16, GRAINS = PAGE / GRAIN, LARGEST = INT32_MAX };
static const uint32_t of_a_device = 1U << 31;

static uint32_t *sizes_of(struct page *page) {
  if (page->sizes) return page->sizes;
  ferry_lock_pages();
  if (!page->sizes) page->sizes = ferry_take_memory(GRAINS * sizeof(uint32_t));
  ferry_unlock_pages();
  return page->sizes;
}

static uint32_t *size_at(uintptr_t address) {
  const struct page *page = address % GRAIN ? NULL : ferry_find_page(address);
  return page && page->sizes ? &page->sizes[address % PAGE / GRAIN] : NULL;
}

static void *record(void *block, size_t size) {
  uintptr_t begin = (uintptr_t)block, end = begin + size;
  if (!block || begin % GRAIN || size > LARGEST) return block;
  for (uintptr_t at = begin; at < end; at = page_of(at) + PAGE) {
    struct page *page = ferry_need_page(at);
    if (!page) return block;
    if (at != begin) page->covering = begin;
    // A library that was opened a moment ago may have freed blocks here unseen.
    if (page->sizes)
      memset(size_at(at), 0, (lower(end, page_of(at) + PAGE) - at + GRAIN - 1) / GRAIN * sizeof(uint32_t));
  }
  if (size && sizes_of(ferry_find_page(begin))) *size_at(begin) = size | (ferry_device_code_runs ? of_a_device : 0);
  return block;
}

// Returns the place of the size of the block around an address, or null.
static uint32_t *find_block(uintptr_t address, uintptr_t *begin) {
  const struct page *page = ferry_find_page(address);
  if (!page) return NULL;
  *begin = page->covering;
  for (int grain = (int)(address % PAGE / GRAIN); page->sizes && grain >= 0; grain--)
    if (page->sizes[grain]) {
      *begin = page_of(address) + (uintptr_t)grain * GRAIN;
      break;
    }
  uint32_t *size = size_at(*begin);
  return size && address - *begin < (*size & ~of_a_device) ? size : NULL;
}

// A deferred directive may come to a block after it has been freed. So that this shows, a program that has
// such directives gets its latest blocks back late. The lock of the pages guards the ring.
enum { FREES = 1024, FREED_BYTES = 128 << 20 };
static struct range frees[FREES];
static size_t oldest_free, free_count, freed_bytes;
_Atomic bool ferry_delays_frees;

static void free_later(uintptr_t begin, size_t size) {
  for (;;) {
    ferry_lock_pages();
    bool fits = free_count < FREES && freed_bytes + size <= FREED_BYTES;
    struct range old = frees[oldest_free];
    if (fits) {
      frees[(oldest_free + free_count++) % FREES] = (struct range){begin, begin + size}, freed_bytes += size;
    } else {
      frees[oldest_free] = (struct range){0}, freed_bytes -= old.end - old.begin;
      oldest_free = (oldest_free + 1) % FREES, free_count--;
    }
    ferry_unlock_pages();
    if (fits) return;
    __libc_free((void *)old.begin);
  }
}

void ferry_forget_block(uintptr_t address) {
  uint32_t *size = find_block(address, &(uintptr_t){0});
  if (size) *size = 0;
}

struct ferry_storage ferry_block_at(uintptr_t address, bool may_be_freed) {
  uintptr_t begin;
  const uint32_t *size = find_block(address, &begin);
  if (size && *size & of_a_device) return (struct ferry_storage){0};
  if (size) return (struct ferry_storage){FERRY_ALLOCATED, begin, begin + *size};
  for (int i = 0; may_be_freed && free_count && i < FREES; i++)
    if (frees[i].begin <= address && address < frees[i].end) return (struct ferry_storage){.owner = FERRY_FREED};
  return (struct ferry_storage){0};
}

// Returns what was recorded.
static uint32_t erase(void *block) {
  uint32_t *place = size_at((uintptr_t)block), size = place ? *place : 0;
  if (size) *place = 0;
  return size;
}

static void *watched_malloc(size_t size) { return record(__libc_malloc(size), size); }
static void *watched_calloc(size_t count, size_t size) { return record(__libc_calloc(count, size), count * size); }
static void *watched_memalign(size_t align, size_t size) { return record(__libc_memalign(align, size), size); }
static void *watched_aligned_alloc(size_t align, size_t size) { return record(aligned_alloc(align, size), size); }

static int watched_posix_memalign(void **block, size_t align, size_t size) {
  int error = posix_memalign(block, align, size);
  if (!error) record(*block, size);
  return error;
}

static void watched_free(void *block) {
  uintptr_t begin = (uintptr_t)block;
  size_t size = erase(block) & ~of_a_device;
  bool was_mapped = block && ferry_lose_range(begin, begin + higher(size, 1), true);
  if (ferry_delays_frees && !was_mapped && size && size <= FREED_BYTES)
    free_later(begin, size);
  else
    __libc_free(block);
}

FERRY_THREAD_LOCAL bool ferry_is_reallocating;

static void *watched_realloc(void *block, size_t size) {
  uintptr_t old = (uintptr_t)block;
  uint32_t recorded = erase(block);
  ferry_is_reallocating = true;
  void *moved = __libc_realloc(block, size);
  ferry_is_reallocating = false;
  if (!moved && size) {
    record((void *)old, recorded & ~of_a_device);
    return NULL;
  }
  if (old && (uintptr_t)moved != old) ferry_lose_range(old, old + higher(recorded & ~of_a_device, 1), true);
  return record(moved, size);
}

void *ferry_plain_mmap(void *, size_t, int, int, int, off_t) __asm__("__real_mmap");

static void *watched_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
  void *pages = ferry_plain_mmap(address, size, protection, flags, file, offset);
  bool is_plain = protection == (PROT_READ | PROT_WRITE) && flags & MAP_ANONYMOUS && !(flags & MAP_STACK);
  return pages != MAP_FAILED && is_plain ? record(pages, (size + PAGE - 1) & -PAGE) : pages;
}

const void *ferry_heap_routine(const char *name) {
  static const struct {
    const char *name;
    const void *code;
  } routines[] = {
      {"malloc", watched_malloc},     {"calloc", watched_calloc},
      {"realloc", watched_realloc},   {"free", watched_free},
      {"memalign", watched_memalign}, {"posix_memalign", watched_posix_memalign},
      {"mmap", watched_mmap},         {"aligned_alloc", watched_aligned_alloc},
      {"mmap64", watched_mmap},
  };
  for (size_t i = 0; i < sizeof routines / sizeof *routines; i++)
    if (!strcmp(name, routines[i].name)) return routines[i].code;
  return NULL;
}
