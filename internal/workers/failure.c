#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "workers.h"

void ferry_die(const char *format, ...) {
  char message[512];
  va_list args;
  va_start(args, format);
  (void)vsnprintf(message, sizeof message, format, args);
  va_end(args);
  (void)fprintf(stderr, "omptarget fatal error 1: %s\n", message);
  abort();
}

void *ferry_allocate(size_t size) {
  void *block = aligned_alloc(FERRY_CACHE_LINE, (size + FERRY_CACHE_LINE - 1) & -(size_t)FERRY_CACHE_LINE);
  if (!block) ferry_die("out of host memory for %zu bytes", size);
  return block;
}
