// Many threads, each moving its own walkers through one shared table of
// potentials with a small target region per step, as Monte Carlo codes do.
// The walks are then repeated on the host and compared.
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef STEPS
#define STEPS 20000
#endif

enum { THREADS = 16, WALKERS = 8, SITES = 1 << 20 };

struct walker {
  uint64_t random;
  uint32_t site, accepted;
};

static uint32_t potential[SITES];

#pragma omp begin declare target
static void step(struct walker *w, const uint32_t *table) {
  w->random = w->random * 6364136223846793005U + 1442695040888963407U;
  uint32_t next = (w->site + (uint32_t)(w->random >> 60) - 8) % SITES;
  if (table[next] <= table[w->site] + (uint32_t)(w->random >> 32) % 512) {
    w->site = next;
    w->accepted++;
  }
}
#pragma omp end declare target

static void start(struct walker *walkers, int thread) {
  for (int i = 0; i < WALKERS; i++) {
    uint32_t number = thread * WALKERS + i;
    walkers[i] = (struct walker){.random = number, .site = number * 7919 % SITES};
  }
}

int main(void) {
  if (omp_get_num_devices() == 0) {
    puts("there is no device to offload to");
    return 1;
  }
  uint32_t *table = potential;
  for (uint32_t i = 0; i < SITES; i++) table[i] = i * 2654435761U >> 22;
#pragma omp target enter data map(to : table[0 : SITES])

  static struct walker results[THREADS][WALKERS];
  double began = omp_get_wtime();
#pragma omp parallel for num_threads(THREADS)
  for (int thread = 0; thread < THREADS; thread++) {
    struct walker *walkers = results[thread];
    start(walkers, thread);
    for (int s = 0; s < STEPS; s++) {
#pragma omp target map(tofrom : walkers[0 : WALKERS]) map(present, to : table[0 : SITES])
      for (int i = 0; i < WALKERS; i++) step(&walkers[i], table);
    }
  }
  double seconds = omp_get_wtime() - began;
#pragma omp target exit data map(release : table[0 : SITES])

  for (int thread = 0; thread < THREADS; thread++) {
    struct walker expected[WALKERS];
    start(expected, thread);
    for (int s = 0; s < STEPS * WALKERS; s++) step(&expected[s % WALKERS], table);
    if (memcmp(expected, results[thread], sizeof expected) != 0) {
      printf("thread %d's walkers differ from the host's\n", thread);
      return 1;
    }
  }
  printf("%d threads ran %d target regions in %.2f s (%.0f per second); the results match the host's\n", THREADS,
         THREADS * STEPS, seconds, THREADS * STEPS / seconds);
  return 0;
}
