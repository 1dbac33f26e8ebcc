// Rule: one thread may make the first use of a device while another is in a library's
// constructor, which holds the dynamic loader's lock and uses that device too.
// library: -DLIB
// flags: -rdynamic
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

#ifdef LIB
extern atomic_int loading;

__attribute__((constructor)) static void load(void) {
  int x = 0;
  loading = 1;
  usleep(100000);  // lets the other thread get as far as it can
#pragma omp target map(tofrom: x)
  x++;
  CHECK(x == 1, "the constructor's region was lost");
}
#else
atomic_int loading;

static void *first_use(void *unused) {
  int x = 0;
  omp_target_is_present(&x, 1);  // a thread's first call may need the loader too
  loading = -1;
  while (loading < 1) sched_yield();
#pragma omp target map(tofrom: x)
  x++;
  CHECK(x == 1, "the thread's region was lost");
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t thread;
  pthread_create(&thread, NULL, first_use, NULL);
  while (!loading) sched_yield();
  CHECK(dlopen(argv[1], RTLD_NOW), "cannot open the library");
  return pthread_join(thread, NULL);
}
#endif
