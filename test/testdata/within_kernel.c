// A kernel calls a host function that runs a region of its own, on the same thread.
#include <stdint.h>

static long inner(long x) {
#pragma omp target map(tofrom: x)
  x *= 7;
  return x;
}

int main(void) {
  long x = 2;
  uintptr_t function = (uintptr_t)inner;
#pragma omp target map(tofrom: x)
  x += ((long (*)(long))function)(x + 1);
  return x != 23;
}
