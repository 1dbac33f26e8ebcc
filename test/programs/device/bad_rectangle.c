// Rule: a rectangle that does not fit its array is refused, and nothing is copied.
// expect-stderr: the destination: 3 elements from 2 do not fit in dimension 1, which has 4
// llvm22: fails
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

int main(void) {
  int in[2][4] = {{1, 2, 3, 4}}, out[2][4] = {0}, host = omp_get_initial_device();
  size_t volume[] = {1, 3}, zero[] = {0, 0}, late[] = {0, 2}, extents[] = {2, 4};
#pragma omp target
  ;
  CHECK(omp_target_memcpy_rect(out, in, sizeof(int), 2, volume, late, zero, extents, extents, host, host), "accepted");
  CHECK(omp_target_memcpy_rect_async(out, in, sizeof(int), 0, volume, zero, zero, extents, extents, host, host, 0, NULL),
        "no dimensions were accepted");
  CHECK(out[0][2] == 0, "part of it was copied");
  return 0;
}
