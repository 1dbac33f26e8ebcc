// Rule: a declare target variable that the program and a library share on the host is one variable on the device.
// library: -DLIB
// flags: -rdynamic
// llvm22: fails
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { THREADS = 4, ROUNDS = 500 };

#pragma omp begin declare target
struct Owner {
  int *cell = (int *)calloc(1, sizeof *cell);
  ~Owner() { free(cell); }  // each image runs this at exit
};
inline int gain = 1, tally[THREADS];
inline const char *const names[] = {"read", "only"};
inline Owner owner;
#pragma omp end declare target
inline int linked[2];
#pragma omp declare target link(linked)

// Kernels of the same name would be one on the host too.
#ifdef LIB
inline namespace of_library {
#else
inline namespace of_program {
#endif
static int exchange(int value, int device) {
  int old;
#pragma omp target map(from : old) device(device)
  old = gain, gain = value;
  return old;
}

static int visit() {
  int seen;
#pragma omp target map(from : seen) map(tofrom : linked)
  seen = ++*owner.cell + 10 * ++linked[1] + 100 * (names[gain & 1][0] != 0);
  return seen;
}

static void count(int thread) {
#pragma omp target
  tally[thread]++;
}
}

struct Kernels {
  int (*exchange)(int, int), (*visit)();
  void (*count)(int);
};

#ifdef LIB
Kernels library = {exchange, visit, count};
#else
int main(int, char **argv) {
  CHECK(exchange(2, 0) == 1, "the first value is wrong");
  void *handle = dlopen(argv[1], RTLD_NOW);
  CHECK(handle, "cannot open the library");
  Kernels &library = *(Kernels *)dlsym(handle, "library");

  CHECK(library.exchange(3, 0) == 2, "the library missed what a kernel wrote before it was opened");
  CHECK(exchange(4, 0) == 3, "the program missed what the library's kernel wrote");
  CHECK(library.exchange(9, 1) == 1, "another device has the first one's value");
  gain = 5;
#pragma omp target update to(gain)
  CHECK(library.exchange(6, 0) == 5, "the library missed an update");
#pragma omp target update from(gain)
  CHECK(gain == 6, "an update missed what the library's kernel wrote");
  CHECK(visit() == 111 && library.visit() == 122 && visit() == 133, "the images have different objects or link variables");

#pragma omp parallel for num_threads(THREADS)
  for (int thread = 0; thread < THREADS; thread++)
    for (int round = 0; round < ROUNDS; round++) (round % 3 ? library.count : count)(thread);
#pragma omp target update from(tally)
  for (int total : tally) CHECK(total == ROUNDS, "kernels that ran side by side lost a write");
}
#endif
