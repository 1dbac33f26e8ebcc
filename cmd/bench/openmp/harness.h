// Runs one workload for bench, which describes the protocol in worker.go.
#pragma once

#include <omp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BUCKETS = 1024, MAX_STRIDE = 64, SLOW_NS = 20000 };

static struct {
  long table, least, most;  // the resident mappings; the words of a range
  double shared;
  int device, on_team;
} options;

struct thread {
  long number, ops, unclocked;
  uint64_t random, began, deadline, timed_from;
  long buckets[BUCKETS];
};

struct workload {
  const char *name;
  void (*run)(struct thread *);
  void (*prepare)(void);
  int regions;  // in one operation
  bool needs_team;
};

static pthread_barrier_t barrier;
static const struct workload *workload;
static uint64_t duration;

static void require(bool ok, const char *what) {
  if (ok) return;
  (void)fprintf(stderr, "wrong result: %s\n", what);
  _Exit(1);
}

// Only bench's null GPU driver defines this. No kernel runs there, so launches are checked in place of results.
__attribute__((weak)) long null_gpu_launches(void);

static bool on_null_gpu(void) { return null_gpu_launches != NULL; }

#define check(OK, WHAT) require(on_null_gpu() || (OK), WHAT)

static void *zeroed(size_t count, size_t size) {
  void *block = calloc(count, size);
  require(block, "out of memory");
  return block;
}

static long *ones(long words) {
  long *p = zeroed(words, sizeof *p);
  for (long i = 0; i < words; i++) p[i] = 1;
  return p;
}

static long total_of(const long *a, long n) {
  long total = 0;
  for (long i = 0; i < n; i++) total += a[i];
  return total;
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

static void *run_thread(void *t) {
  omp_set_default_device(options.device);
  workload->run(t);
  return NULL;
}

static void run_threads(struct thread *threads, int count) {
  pthread_barrier_init(&barrier, NULL, count);
  if (options.on_team || workload->needs_team) {
#pragma omp parallel num_threads(count)
    require(omp_get_num_threads() == count, "the size of the team"), run_thread(&threads[omp_get_thread_num()]);
    return;
  }
  pthread_t ids[count];
  for (int i = 0; i < count; i++) require(!pthread_create(&ids[i], NULL, run_thread, &threads[i]), "a new thread");
  for (int i = 0; i < count; i++) pthread_join(ids[i], NULL);
}

int __tgt_print_device_info(int64_t device);

static void measure(int count) {
  struct thread *threads = zeroed(count, sizeof *threads), *all = threads;
  for (int i = 0; i < count; i++) threads[i].number = i, threads[i].random = 0x9e3779b97f4a7c15 * (i + 1);
  long launched = on_null_gpu() ? null_gpu_launches() : 0;
  run_threads(threads, count);
  for (struct thread *t = threads + 1; t < threads + count; t++) {
    all->ops += t->ops;
    if (t->began < all->began) all->began = t->began;
    if (t->deadline > all->deadline) all->deadline = t->deadline;
    for (int i = 0; i < BUCKETS; i++) all->buckets[i] += t->buckets[i];
  }
  if (on_null_gpu())
    require(null_gpu_launches() - launched == workload->regions * all->ops, "one launch for each region");
  __tgt_print_device_info(options.device);
  printf("\n{\"ops\":%ld,\"nanoseconds\":%lu,\"latency\":{\"0\":%ld", all->ops, all->deadline - all->began,
         *all->buckets);
  for (int i = 1; i < BUCKETS; i++)
    if (all->buckets[i]) printf(",\"%d\":%ld", i, all->buckets[i]);
  puts("}}");
  (void)fflush(stdout);
  free(threads);
}

static void serve(char **argv) {
  options.table = strtol(argv[0], NULL, 10);
  options.least = (strtol(argv[1], NULL, 10) + 7) / 8, options.most = (strtol(argv[2], NULL, 10) + 7) / 8;
  options.shared = strtod(argv[3], NULL);
  options.device = (int)strtol(argv[4], NULL, 10), options.on_team = !strcmp(argv[5], "true");
  omp_set_default_device(options.device);
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  check(!on_host, "the region ran on the host: there is no such device");
  if (on_null_gpu()) require(null_gpu_launches() > 0, "the region did not reach the null GPU: build for sm_90");
  workload->prepare();
  for (char line[64], *rest; fgets(line, sizeof line, stdin);) {
    int count = (int)strtol(line, &rest, 10);
    duration = strtoul(rest, NULL, 10);
    measure(count);
  }
}
