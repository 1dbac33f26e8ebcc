#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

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

void ferry_die_of_limit(const char *refused, int error) {
  static const struct {
    int resource;
    char flag;
    rlim_t unit;
  } limits[] = {{RLIMIT_AS, 'v', 1024}, {RLIMIT_DATA, 'd', 1024}, {RLIMIT_NPROC, 'u', 1}};
  char text[160] = "";
  for (size_t i = 0; i < sizeof limits / sizeof *limits - (error == ENOMEM); i++) {
    struct rlimit limit;
    if (getrlimit(limits[i].resource, &limit) || limit.rlim_cur == RLIM_INFINITY) continue;
    (void)snprintf(text + strlen(text), sizeof text - strlen(text), "; ulimit -%c is %lu", limits[i].flag,
                   limit.rlim_cur / limits[i].unit);
  }
  ferry_die("the system has refused ferry %s: %s%s", refused, strerror(error), text);
}

size_t ferry_allocation_unit = FERRY_CACHE_LINE;

void *ferry_allocate(size_t size) {
  void *block = aligned_alloc(ferry_allocation_unit, (size + ferry_allocation_unit - 1) & -ferry_allocation_unit);
  if (!block) ferry_die_of_limit("memory", ENOMEM);
  return block;
}
