// go:build linux && amd64

// The linker sends the Go runtime's requests for memory here.
#include <errno.h>
#include <sys/mman.h>

#include "guest.h"

void *__real_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset);

// ThreadSanitizer takes mmap for a write, and cannot see how Go then passes the memory to other threads.
__attribute__((weak)) void AnnotateIgnoreWritesBegin(const char *, int), AnnotateIgnoreWritesEnd(const char *, int);

// Go would end the process with the stacks of its goroutines, and not name the limit.
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
  if (AnnotateIgnoreWritesBegin) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  void *pages = __real_mmap(address, size, protection, flags, file, offset);
  if (AnnotateIgnoreWritesEnd) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  if (pages == MAP_FAILED && errno == ENOMEM) ferry_die_of_limit("memory", ENOMEM);
  if (pages != MAP_FAILED && protection & PROT_WRITE) ferry_announce_go_memory(pages, size);
  return pages;
}
