// Times the operations of some threads for bench, which describes the protocol in worker.go.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BUCKETS = 1024, MAX_STRIDE = 64, SLOW_NS = 20000 };

struct thread {
  long number, ops, unclocked;
  uint64_t random, began, deadline, timed_from;
  long buckets[BUCKETS];
};

static pthread_barrier_t barrier;
static uint64_t duration;

static void require(bool ok, const char *what) {
  if (ok) return;
  (void)fprintf(stderr, "wrong result: %s\n", what);
  _Exit(1);
}

static void *zeroed(size_t count, size_t size) {
  void *block = calloc(count, size);
  require(block, "out of memory");
  return block;
}

static uint64_t now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000000000UL + t.tv_nsec;
}

// Returns a number below bound.
static long draw(struct thread *t, long bound) {
  t->random ^= t->random << 13, t->random ^= t->random >> 7, t->random ^= t->random << 17;
  return (long)((unsigned __int128)t->random * bound >> 64);
}

// Reports whether to make another operation. Reading the clock would double the time of
// a quick one, so it times a random sample of those.
static bool more(struct thread *t) {
  if (!t->deadline) {
    pthread_barrier_wait(&barrier);
    t->began = now(), t->deadline = t->began + duration;
  } else if (t->timed_from) {
    uint64_t time = now(), took = time - t->timed_from;
    int shift = took < 32 ? 0 : 59 - __builtin_clzl(took);
    t->buckets[16L * shift + (took >> shift)]++;
    if (time >= t->deadline) return t->deadline = time, false;
    t->unclocked = (time - t->began) / t->ops > SLOW_NS ? 0 : draw(t, t->ops < MAX_STRIDE ? t->ops : MAX_STRIDE);
  }
  t->timed_from = t->unclocked-- > 0 ? 0 : now();
  return ++t->ops;
}

static void run_on_pthreads(struct thread *threads, int count, void *(*run)(void *)) {
  pthread_t ids[count];
  for (int i = 0; i < count; i++) require(!pthread_create(&ids[i], NULL, run, &threads[i]), "a new thread");
  for (int i = 0; i < count; i++) pthread_join(ids[i], NULL);
}

static void print_sample(struct thread *threads, int count) {
  struct thread *all = threads;
  for (struct thread *t = threads + 1; t < threads + count; t++) {
    all->ops += t->ops;
    if (t->began < all->began) all->began = t->began;
    if (t->deadline > all->deadline) all->deadline = t->deadline;
    for (int i = 0; i < BUCKETS; i++) all->buckets[i] += t->buckets[i];
  }
  printf("\n{\"ops\":%ld,\"nanoseconds\":%lu,\"latency\":{\"0\":%ld", all->ops, all->deadline - all->began,
         *all->buckets);
  for (int i = 1; i < BUCKETS; i++)
    if (all->buckets[i]) printf(",\"%d\":%ld", i, all->buckets[i]);
  puts("}}");
  (void)fflush(stdout);
}

static void answer_requests(void (*measure)(struct thread *, int count)) {
  for (char line[64], *rest; fgets(line, sizeof line, stdin);) {
    int count = (int)strtol(line, &rest, 10);
    duration = strtoul(rest, NULL, 10);
    struct thread *threads = zeroed(count, sizeof *threads);
    for (int i = 0; i < count; i++) threads[i].number = i, threads[i].random = 0x9e3779b97f4a7c15 * (i + 1);
    pthread_barrier_init(&barrier, NULL, count);
    measure(threads, count);
    print_sample(threads, count);
    free(threads);
  }
}
