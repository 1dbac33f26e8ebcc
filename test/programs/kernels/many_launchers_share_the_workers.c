// Rule: host threads that launch long loops at once start no more workers than there are cores.
// llvm22: fails
#include <dirent.h>
#include <pthread.h>
#include <string.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

enum { THREADS = 12, N = 1 << 16 };

static int count_workers(void) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *task; (task = readdir(tasks));) {
    char path[300], name[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
    FILE *file = fopen(path, "r");
    if (file && fgets(name, sizeof name, file)) count += !strcmp(name, "ferry-worker\n");
    if (file) fclose(file);
  }
  closedir(tasks);
  return count;
}

static void *launch(void *unused) {
  double *a = calloc(N, sizeof *a);
#pragma omp target data map(a[0:N])
  for (int round = 0; round < 100; round++) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) a[i] += 1;
  }
  CHECK(a[0] == 100 && a[N - 1] == 100, "an iteration was lost");
  return a;
}

int main(void) {
  free(launch(NULL));
  CHECK(count_workers() > 0 || omp_get_num_procs() == 1, "a long loop had no worker");
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, launch, NULL), "cannot create a thread");
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  CHECK(count_workers() <= omp_get_num_procs(), "there are more workers than cores");

  int kept = 7;
#pragma omp target enter data map(to : kept)
  CHECK(!omp_pause_resource(omp_pause_soft, 0) && !omp_pause_resource(omp_pause_hard, 1), "a device cannot be paused");
  CHECK(count_workers() == 0, "a pause left workers");
  CHECK(!omp_pause_resource_all(omp_pause_soft) && omp_target_is_present(&kept, 0), "a pause lost a mapping");
  free(launch(NULL));
  return 0;
}
