// Rule: a wait is held up only by what it is for, and a region may wait for other regions and for host tasks.
// llvm22: fails
#include <stdatomic.h>
#include <unistd.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

#ifndef REGIONS
#define REGIONS 12
#endif

// A gate is a word that a region and the host both see.
#pragma omp begin declare target
static void await(atomic_int *gate, int value) {
  while (*gate < value) usleep(50);
}
#pragma omp end declare target

static void hold(atomic_int *gate, int value, int *item) {
#pragma omp target is_device_ptr(gate) nowait depend(inout : item[0])
  ++*gate, await(gate, value);
}

static void warm_up(void) {
  atomic_int gate = 0;
  int item;
  for (int i = 0; i < 200; i++) {
    hold(&gate, 0, &item);
#pragma omp taskwait
  }
}

static void run(void) {
  int items[REGIONS];
  atomic_int gate = 0, other = 0;
  warm_up();
  for (int i = 0; i < REGIONS; i++) hold(&gate, REGIONS, &items[i]);
#pragma omp taskwait

  for (int wait = 0; wait < 4; wait++) {
    warm_up();
    gate = other = 0;
    hold(&gate, 2, &items[0]);
    if (wait == 0) {
#pragma omp taskgroup
      hold(&other, 0, &items[1]);
    } else {
      hold(&other, 0, &items[1]);
    }
    if (wait == 1) {
#pragma omp taskwait depend(in : items[1])
    } else if (wait == 2) {
#pragma omp target update to(items[1]) depend(inout : items[1])
    }
    if (wait == 3) {
#pragma omp task depend(in : items[1]) shared(gate, other)
      {
        CHECK(other == 1, "a task started before its region had ended");
        gate++;
      }
    } else {
      CHECK(other == 1, "a wait ended before its region had");
      gate++;
    }
#pragma omp taskwait
  }

  // The first is long and runs in place, and the second is not waited for.
  warm_up();
  gate = other = 0;
  for (int pause = 0; pause <= 60000; pause += 60000) {
    atomic_int *word = &gate;
#pragma omp target nowait depend(inout : items[0]) depend(out : items[1])
    usleep(pause);
    hold(word, 0, &items[0]);
#pragma omp taskwait depend(in : items[1])
    await(word, pause ? 2 : 1);
#pragma omp taskwait
  }

  // In a team, the task is queued beneath whatever stands for the region.
  warm_up();
  gate = 0;
#pragma omp task shared(gate)
  gate++;
  hold(&gate, 2, &items[0]);
#pragma omp taskwait
}

int main(void) {
  run();
#pragma omp parallel num_threads(2)
  {
    run();
#pragma omp single
    run();
  }
  return 0;
}
