// usage: PROGRAM launches|bandwidth THREADS
// Prints the regions or the bytes per second of all the threads together. A program supplies the steps.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WORDS = 64, BULK = 64 << 20 };

static void start(void);
// Each makes one step after another, for as long as step() says.
static void launches(long *words);
static void bandwidth(char *bytes);

static pthread_barrier_t barrier;
static atomic_long steps;
static _Thread_local long own_steps = -3;  // the first ones warm up
static double began;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static int step(void) {
  if (++own_steps == 0) {
    if (pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD) began = now();
    pthread_barrier_wait(&barrier);
  }
  if (own_steps <= 0 || now() - began < 0.5) return 1;
  steps += own_steps;
  return 0;
}

static void check(int ok, const char *what) {
  if (ok) return;
  fprintf(stderr, "wrong result: %s\n", what);
  _Exit(1);
}

static void *run_launches(void *unused) {
  long words[WORDS] = {0};
  launches(words);
  check(words[0] == own_steps + 2, "the count of launches");
  return NULL;
}

static void *run_bandwidth(void *unused) {
  char *bytes = memset(malloc(BULK), 7, BULK);
  bandwidth(bytes);
  check(bytes[0] == 7 && bytes[BULK - 1] == 7, "the bytes that came back");
  return NULL;
}

int main(int argc, char **argv) {
  int threads = argc == 3 ? atoi(argv[2]) : 0, bulk = threads && !strcmp(argv[1], "bandwidth");
  check(threads > 0 && threads <= 1024, "the arguments");
  start();
  pthread_t ids[threads];
  pthread_barrier_init(&barrier, NULL, threads);
  for (int i = 0; i < threads; i++) pthread_create(&ids[i], NULL, bulk ? run_bandwidth : run_launches, NULL);
  for (int i = 0; i < threads; i++) pthread_join(ids[i], NULL);
  printf("%.0f\n", (double)steps * (bulk ? 2.0 * BULK : 1) / (now() - began));
}
