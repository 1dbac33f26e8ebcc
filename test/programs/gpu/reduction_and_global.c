// Rule: an optimized program runs on the GPU with a teams reduction, a declare target
// variable, and printf and malloc in its image.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

long scale = 1;
#pragma omp declare target enter(scale)

int main(void) {
  long sum = 0, on_host = 1;
  scale = 3;
#pragma omp target update to(scale)
  scale = 0;
#pragma omp target teams distribute parallel for reduction(+: sum)
  for (long i = 0; i < 100000; i++) sum += scale * i;
  CHECK(sum == 3 * 4999950000L, "wrong sum");

#pragma omp target map(from: on_host)
  {
    long *block = malloc(sizeof *block);
    if (!block) printf("the heap is empty\n");
    on_host = omp_is_initial_device();
    scale += block != NULL;
    free(block);
  }
#pragma omp target update from(scale)
  CHECK(!on_host && scale == 4, "the variable is not the device's");
  return 0;
}
