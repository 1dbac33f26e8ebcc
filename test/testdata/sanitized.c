// A correct program, and one mistake for each argument but "serial", which the sanitizers and valgrind should find.
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 1001, THREADS = 4 };

struct holder {
  int count, *values;
};

int table[COUNT];
#pragma omp declare target enter(table)

static void *use_devices(void *shared_values) {
  int *shared = shared_values, *own = calloc(COUNT, sizeof *own);
  struct holder holder = {COUNT, own};
  for (int pass = 0; pass < 20; pass++) {
    int sum = 0, device = pass % 2;
#pragma omp target teams distribute parallel for device(device) map(to : shared[0 : COUNT]) map(own[0 : COUNT]) reduction(+ : sum)
    for (int i = 0; i < COUNT; i++) sum += shared[i], own[i]++;
    if (sum != COUNT) abort();
#pragma omp target device(device) map(holder, holder.values[0 : COUNT])
    for (int i = 0; i < holder.count; i++) holder.values[i]++;
  }
  if (own[COUNT - 1] != 40) abort();
  free(own);
  return NULL;
}

// With no team, nothing here depends on libomp.
static void *use_device_alone(void *shared_values) {
  int *shared = shared_values;
  for (int pass = 0; pass < 200; pass++) {
    int last = 0;
#pragma omp target map(to : shared[0 : COUNT]) map(last)
    last = shared[COUNT - 1];
    if (last != 1) abort();
  }
  return NULL;
}

static void on_threads(void *(*work)(void *), int *values) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, values);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void correct(int *values) {
  on_threads(use_devices, values);
#pragma omp target enter data map(to : values[0 : COUNT])  // and stays
  for (int pass = 0; pass < 20; pass++) {
#pragma omp target teams distribute parallel for nowait depend(inout : values[0])
    for (int i = 0; i < COUNT; i++) table[i] = ++values[i];
  }
#pragma omp target update from(values[0 : COUNT], table) nowait depend(inout : values[0])
#pragma omp taskwait
  int *block = omp_target_alloc(COUNT * sizeof *block, 1), host = omp_get_initial_device();
  omp_target_memcpy(block, values, COUNT * sizeof *block, 0, 0, 1, host);
  omp_target_memcpy(values, block, sizeof *block, 0, sizeof *block, host, 1);
  omp_target_free(block, 1);
  if (values[0] != 21 || table[COUNT - 1] != 21) abort();
}

static void overrun(int *values, int count) {
#pragma omp target teams distribute parallel for map(values[0 : COUNT])
  for (int i = 0; i < count; i++) values[i] = i;
}

static void underrun(int *values, int first) {
#pragma omp target map(values[2 : 100])
  values[first] = 0;
}

static void overlong(int *values, int count) {
#pragma omp target map(to : values[0 : count])
  values[0] = 0;
}

static void write_block(int index, int is_freed) {
  int *block = omp_target_alloc(COUNT * sizeof *block, 0);
  if (is_freed) omp_target_free(block, 0);
#pragma omp target is_device_ptr(block)
  block[index] = 0;
  if (!is_freed) omp_target_free(block, 0);
}

static void race(int *values) {
#pragma omp target parallel num_threads(2) map(values[0 : 1])
  values[0] += omp_get_thread_num();
}

int main(int count, char **arguments) {
  int *values = malloc(COUNT * sizeof *values);
  for (int i = 0; i < COUNT; i++) values[i] = 1;
  const char *mistake = count > 1 ? arguments[1] : "";
  if (!*mistake) correct(values);
  if (!strcmp(mistake, "serial")) on_threads(use_device_alone, values);
  if (!strcmp(mistake, "overrun")) overrun(values, COUNT + 1);
  if (!strcmp(mistake, "underrun")) underrun(values, count - 1);
  if (!strcmp(mistake, "overlong")) overlong(values, COUNT + 2);
  if (!strcmp(mistake, "block")) write_block(COUNT, 0);
  if (!strcmp(mistake, "freed")) write_block(0, 1);
  if (!strcmp(mistake, "race")) race(values);
  free(values);
  puts("done");
}
