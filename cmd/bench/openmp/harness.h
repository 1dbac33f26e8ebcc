// Runs one OpenMP workload for bench.
#pragma once

#include <omp.h>

#include "sampling.h"

static struct {
  long table, least, most;  // the resident mappings; the words of a range
  double shared;
  int device, on_team;
} options;

struct workload {
  const char *name;
  void (*run)(struct thread *);
  void (*prepare)(void);
  int regions;  // in one operation
  bool needs_team;
};

static const struct workload *workload;

// Only bench's null GPU driver defines this. No kernel runs there, so launches are checked in place of results.
__attribute__((weak)) long null_gpu_launches(void);

static bool on_null_gpu(void) { return null_gpu_launches != NULL; }

#define check(OK, WHAT) require(on_null_gpu() || (OK), WHAT)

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

static void *run_thread(void *t) {
  omp_set_default_device(options.device);
  workload->run(t);
  return NULL;
}

static void run_on_team(struct thread *threads, int count) {
#pragma omp parallel num_threads(count)
  require(omp_get_num_threads() == count, "the size of the team"), run_thread(&threads[omp_get_thread_num()]);
}

int __tgt_print_device_info(int64_t device);

static void measure(struct thread *threads, int count) {
  long launched = on_null_gpu() ? null_gpu_launches() : 0, ops = 0;
  if (options.on_team || workload->needs_team)
    run_on_team(threads, count);
  else
    run_on_pthreads(threads, count, run_thread);
  for (int i = 0; i < count; i++) ops += threads[i].ops;
  if (on_null_gpu()) require(null_gpu_launches() - launched == workload->regions * ops, "one launch for each region");
  __tgt_print_device_info(options.device);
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
  answer_requests(measure);
}
