// Rule: the allocator that OMP_ALLOCATOR describes is a kernel's default too.
// env: OMP_ALLOCATOR=omp_default_mem_space:alignment=1024
#include <omp.h>
#include <stdint.h>
#include <stdio.h>

int main(void) {
  uintptr_t low_bits = 0;
#pragma omp target map(low_bits)
  for (int i = 0; i < 8; i++) low_bits |= (uintptr_t)omp_alloc(24, omp_null_allocator) % 1024;
  if (low_bits) fprintf(stderr, "FAIL: the variable's alignment was ignored\n");
  return low_bits != 0;
}
