// usage: soak SECONDS
// Waves of 256 threads map data at ever-new addresses. After each wave it prints its resident KiB, threads and descriptors.
#include <dirent.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { THREADS = 256, SIZE = 1 << 16 };

typedef struct {
  long length, *data;
} list;
#pragma omp declare mapper(list l) map(l, l.data[0 : l.length])

static atomic_long next = 1L << 44;
static pthread_barrier_t all_alive;
static long common[16] = {1};

static void *work(void *device) {
  omp_set_default_device((int)(long)device);
  for (long round = 0; round < 40; round++) {
    list *l = mmap((void *)(next += 5 * SIZE), SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *l = (list){1 + round * round, (long *)l + 2 + round};
    void *block = omp_target_alloc(8 + 100 * round, omp_get_default_device());
#pragma omp target data map(l[0 : 1])
    for (int i = 0; i < 3; i++) {
#pragma omp target map(to : common)
      l->data[l->length - 1] += common[0];
    }
    if (l->data != (long *)l + 2 + round || l->data[l->length - 1] != 3) abort();
    omp_target_free(block, omp_get_default_device());
    munmap(l, SIZE);
  }
  pthread_barrier_wait(&all_alive);
  return NULL;
}

static int count(const char *path) {
  int entries = 0;
  DIR *dir = opendir(path);
  while (readdir(dir)) entries++;
  return closedir(dir), entries;
}

int main(int argc, char **argv) {
  pthread_barrier_init(&all_alive, NULL, THREADS);
  for (double end = omp_get_wtime() + atof(argv[1]); omp_get_wtime() < end;) {
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)(i % 4));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    long pages;
    FILE *memory = fopen("/proc/self/statm", "r");
    if (fscanf(memory, "%*d %ld", &pages) != 1 || fclose(memory)) abort();
    printf("%ld %d %d\n", 4 * pages, count("/proc/self/task"), count("/proc/self/fd"));
  }
}
