// Rule: regions and host tasks with any dependences give what they would give in order, also if
// a library without device code makes the tasks and waits.
// library: -DLIB
#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

enum { ITEMS = 5, STEPS = 1000 };

static void make_task(unsigned long *to, unsigned long *from) {
#pragma omp task depend(inout : to[0]) depend(in : from[0])
  *to = *to * 3 + *from;
}

static void wait_for(unsigned long *item) {
  if (item) {
#pragma omp taskwait depend(inout : item[0])
  } else {
#pragma omp taskwait
  }
}

#ifdef LIB
void (*const its_make_task)(unsigned long *, unsigned long *) = make_task, (*const its_wait)(unsigned long *) = wait_for;
#else
static void (*makers[2])(unsigned long *, unsigned long *) = {make_task}, (*waiters[2])(unsigned long *) = {wait_for};

static void run(unsigned seed) {
  unsigned long items[ITEMS], wanted[ITEMS];
  for (int i = 0; i < ITEMS; i++) items[i] = wanted[i] = i + 1;
  int host_share = seed % 3 * 15, i = 0, j = 1;
  for (int step = 0; step < STEPS; step++) {
    if (rand_r(&seed) % 3) i = rand_r(&seed) % ITEMS, j = (i + 1 + rand_r(&seed) % (ITEMS - 1)) % ITEMS;
    unsigned long *to = &items[i], *from = &items[j];
    int choice = rand_r(&seed) % 100, by = rand_r(&seed) % 2, pause = rand_r(&seed) % 200 == 0;
    if (choice < host_share) {
      makers[by](to, from);
      wanted[i] = wanted[i] * 3 + wanted[j];
    } else if (choice < 80) {
#pragma omp target nowait is_device_ptr(to, from) depend(inout : to[0]) depend(in : from[0])
      {
        unsigned long old = *to;
        if (pause) usleep(300);
        *to = old * 5 + *from;
      }
      wanted[i] = wanted[i] * 5 + wanted[j];
    } else if (choice < 95) {
#pragma omp target nowait map(to[0:1]) depend(mutexinoutset : to[0])
      *to += 7;
      wanted[i] += 7;
    } else if (choice < 99) {
      waiters[by](to);
      CHECK(*to == wanted[i], "a wait for one item ended early, or the order was wrong");
    } else {
      waiters[by](NULL);
    }
  }
  waiters[seed % 2](NULL);
  for (i = 0; i < ITEMS; i++) CHECK(items[i] == wanted[i], "the order was wrong");
}

int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  CHECK(library, "cannot open the library");
  makers[1] = *(void **)dlsym(library, "its_make_task"), waiters[1] = *(void **)dlsym(library, "its_wait");
  for (unsigned seed = 0; seed < 6; seed++) {
    run(seed);
#pragma omp parallel num_threads(2 + seed % 2)
    {
      run(seed + omp_get_thread_num());
#pragma omp single
      run(seed);
    }
  }
  return 0;
}
#endif
