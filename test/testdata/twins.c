// What the PTX kernels of the CUDA tests and of examples/gpu do, for the simulator to run.
#include <sched.h>
#include <stdint.h>
#include <string.h>

void saxpy(uint32_t n, uint32_t a_bits, const float *x, float *y) {
  float a;
  memcpy(&a, &a_bits, sizeof a);
  for (uint32_t i = 0; i < n; i++) y[i] += a * x[i];
}

void follow(uint64_t **record) { record[0][0] += (uint64_t)record[1]; }

void await(_Atomic uint64_t *flag) {
  while (!*flag) sched_yield();
}

void increment(uint64_t *word) { ++*word; }
