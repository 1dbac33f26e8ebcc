// usage: busy [REGIONS]
// Eight threads each map and unmap an array that many times, or until the input ends.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static _Atomic long regions = -1UL >> 1;

static void *work(void *unused) {
  long words[8] = {0};
  for (long i = 0; i < regions; i++) {
#pragma omp target map(words)
    words[0]++;
  }
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t threads[8];
  if (argc > 1) regions = atol(argv[1]);
  for (int i = 0; i < 8; i++) pthread_create(&threads[i], NULL, work, NULL);
  puts("started");
  fflush(stdout);
  if (argc == 1 && getchar() == EOF) regions = 0;
  for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
}
