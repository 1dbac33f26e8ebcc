// Built twice, by two compilers: as a library that adds to mapped data, and as its user.
#include <omp.h>

void add(int *x);

#ifdef LIB
void add(int *x) {
#pragma omp target map(tofrom: x[0:1])
  *x += 10 * !omp_is_initial_device();
}
#else
int main(void) {
  int x = 0, early;
#pragma omp target data map(tofrom: x)
  {
#pragma omp target map(tofrom: x)
    x += !omp_is_initial_device();
    add(&x);
    early = x;
  }
  return early != 0 || x != 11 || omp_get_num_devices() != 4;
}
#endif
