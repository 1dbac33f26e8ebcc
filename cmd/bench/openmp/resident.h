// The data that is there before a workload starts.
#pragma once

#include "harness.h"

enum { INPUTS = 3, MAX_THREADS = 1024 };

static long *table, *common[INPUTS], *page;

// The resident mappings have four words each, and four unmapped words between them.
static void map_table(void) {
  table = zeroed(8 * options.table + 1, sizeof *table);
  for (long *p = table; p < table + 8 * options.table; p += 8) {
#pragma omp target enter data map(to : p[0 : 4])
  }
  for (int i = 0; i < INPUTS; i++) common[i] = ones(options.most);
  page = zeroed(MAX_THREADS, sizeof *page);
}
