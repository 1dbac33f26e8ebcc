// Rule: under unified shared memory, a struct member or a pointee mapped close
// gets device storage, and what the region writes there comes back.
// llvm22: fails
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

#pragma omp requires unified_shared_memory

struct rec { int a, b; int *p; };

int main(void) {
  int data[4] = {1, 2, 3, 4};
  struct rec r = {5, 6, data};
#pragma omp target data map(close, tofrom: r.a, r.b)
  {
#pragma omp target map(alloc: r.a, r.b)
    { r.a += 10; r.b += 10; }
    CHECK(r.a == 5 && r.b == 6, "the region wrote to host storage");
  }
  CHECK(r.a == 15 && r.b == 16, "the members were not copied back");
#pragma omp target map(close, tofrom: r.p[0:4])
  r.p[3] += 10;
  CHECK(data[3] == 14 && r.p == data, "a write through the pointer was lost");
  CHECK(!omp_target_is_present(&r, 0), "the struct is still mapped");
  return 0;
}
