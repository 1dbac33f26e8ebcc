// Launch rate and bandwidth through an OpenMP runtime.
#include "measure.h"

static void start(void) {}

static void launches(long *words) {
#pragma omp target data map(words[0 : WORDS])
  while (step()) {
#pragma omp target map(words[0 : WORDS])
    words[0]++;
  }
}

static void bandwidth(char *bytes) {
#pragma omp target data map(alloc : bytes[0 : BULK])
  while (step()) {
#pragma omp target update to(bytes[0 : BULK])
    bytes[0] = bytes[BULK - 1] = 0;
#pragma omp target update from(bytes[0 : BULK])
  }
}
