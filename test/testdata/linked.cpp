// A program whose kernels use the device code of a library that it is linked with, which uses another's.
// It is built with LAYER 1, 2 and 3, and each layer is linked with those before it.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

#ifdef UNIFIED
#pragma omp requires unified_shared_memory
#endif

#pragma omp begin declare target
extern int level;
inline int calls;
int where(), raise_level(int by);
#pragma omp end declare target
extern int on_demand;
#pragma omp declare target link(on_demand)

#if LAYER == 1
#pragma omp begin declare target
int level = 1;
int where() { return omp_is_initial_device() ? -1 : omp_get_device_num(); }
#pragma omp end declare target
int on_demand;
// The later layers must get the C library's function of this name.
#pragma omp begin declare target
__attribute__((used)) static long decoy(const char *) __asm__("atol");
static long decoy(const char *) { return -1; }
#pragma omp end declare target
#elif LAYER == 2
#pragma omp begin declare target
long (*volatile parse)(const char *) = atol;
int raise_level(int by) { return calls += parse("1"), level += by, on_demand++, where(); }
#pragma omp end declare target
#else
int main() {
  for (int device = 0; device < 2; device++) {
    int seen, place;
    level = 10, calls = 0;
#pragma omp target update to(level, calls) device(device)
#ifndef UNIFIED
    level = -1;
#endif
#pragma omp target map(from : seen, place) map(tofrom : on_demand) device(device)
    place = raise_level(5), seen = level;
    CHECK(place == device, "the kernel called the host's function, or another device's");
    CHECK(seen == 15, "the kernel did not use the device's variable");
#pragma omp target update from(level, calls) device(device)
    CHECK(level == 15 && calls == 1 && on_demand == device + 1, "a write of the library's function was lost");
  }
}
#endif
