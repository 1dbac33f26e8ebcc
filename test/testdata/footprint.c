// usage: footprint THREADS [TEAM [MOST_THREADS]]
// Offloads from so many threads at once, and then to a team of that size. Prints what the process has come to hold.
// MOST_THREADS is ulimit -u, which binds only a user other than root.
#define _GNU_SOURCE 1
#include <dirent.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../programs/peak.h"

static pthread_barrier_t together;
static int threads;

static void offload(void) {
  pthread_barrier_wait(&together);
  int steps = 400000 / threads;  // enough for Go to collect, as each maps a new range
  char *marks = calloc(steps, 1);
  for (int i = 0; i < steps; i++) {
#pragma omp target data map(marks[i : 1]) device(i % 4)
#pragma omp target map(marks[i : 1]) device(i % 4)
    marks[i]++;
    if (marks[i] != 1) abort();
  }
  free(marks);
  pthread_barrier_wait(&together);
}

static void *offload_and_stay(void *unused) {
  offload();
  for (;;) pause();
}

static int entries_of(const char *path, int (*is_counted)(int number)) {
  int count = 0;
  DIR *folder = opendir(path);
  for (struct dirent *entry; (entry = readdir(folder));)
    count += entry->d_name[0] != '.' && is_counted(atoi(entry->d_name));
  closedir(folder);
  return count;
}

static int always(int number) { return 1; }

static int is_bound(int thread) {
  cpu_set_t cores;
  return !sched_getaffinity(thread, sizeof cores, &cores) && CPU_COUNT(&cores) == 1;
}

int main(int count, char **arguments) {
  threads = atoi(arguments[1]);
  int team = count > 2 ? atoi(arguments[2]) : 1, members = 0;
  rlim_t most = count > 3 ? atoi(arguments[3]) : 0;
  if (most && (setrlimit(RLIMIT_NPROC, &(struct rlimit){most, most}) || setuid(100000 + getpid()))) abort();
  int inherited = entries_of("/proc/self/fd", always);
  omp_get_num_places();  // libomp binds this thread, if it is to
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  pthread_barrier_init(&together, NULL, threads);
  for (int i = 1; i < threads; i++)
    if (pthread_create(&(pthread_t){0}, &small, offload_and_stay, NULL)) abort();
  offload();
#pragma omp target parallel num_threads(team) map(members) if (target : team > 1)
  {
#pragma omp barrier
#pragma omp atomic
    members++;
  }
  printf("MiB=%ld threads=%d bound=%d descriptors=%d GOGC=%s\n", peak_mib(),
         entries_of("/proc/self/task", always) - threads, entries_of("/proc/self/task", is_bound),
         entries_of("/proc/self/fd", always) - inherited, getenv("GOGC") ?: "");
  return members != team;
}
