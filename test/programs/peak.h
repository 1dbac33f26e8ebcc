#pragma once

#include <stdio.h>
#include <stdlib.h>

// Returns the most memory that this program has had. getrusage would count that of the process which started it too.
static long peak_mib(void) {
  FILE *status = fopen("/proc/self/status", "r");
  long kib = 0;
  for (char line[256]; status && !kib && fgets(line, sizeof line, status);) sscanf(line, "VmHWM: %ld", &kib);
  if (!kib) abort();
  fclose(status);
  return kib / 1024;
}
