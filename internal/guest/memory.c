// go:build linux && amd64

// The linker sends the Go runtime's requests for memory here.
#include <errno.h>
#include <sys/mman.h>

#include "guest.h"

void *__real_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset);

// ThreadSanitizer takes mmap for a write, and cannot see how Go then passes the memory to other threads.
__attribute__((weak)) void AnnotateIgnoreWritesBegin(const char *, int), AnnotateIgnoreWritesEnd(const char *, int);

// In a large table each step of a lookup misses the TLB too (bench -w lookup). A small program keeps small pages.
static void prefer_huge_pages(void *pages, size_t size) {
  enum { HUGE_PAGE = 2 << 20, SMALL_HEAP = 32 << 20 };
  static _Atomic size_t heap;
  if (size % HUGE_PAGE == 0 && (heap += size) > SMALL_HEAP) madvise(pages, size, MADV_HUGEPAGE);
}

// Go would end the process with the stacks of its goroutines, and not name the limit.
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
  if (AnnotateIgnoreWritesBegin) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  void *pages = __real_mmap(address, size, protection, flags, file, offset);
  if (AnnotateIgnoreWritesEnd) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  if (pages == MAP_FAILED && errno == ENOMEM) ferry_die_of_limit("memory", ENOMEM);
  if (pages != MAP_FAILED && protection & PROT_WRITE) ferry_announce_go_memory(pages, size);
  if (pages != MAP_FAILED && protection & PROT_WRITE && flags & MAP_FIXED) prefer_huge_pages(pages, size);
  return pages;
}
