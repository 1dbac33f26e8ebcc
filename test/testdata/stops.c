// Makes a mistake in each of three places, for gdb to stop at. The last one ends the program.
#include <pthread.h>
#include <stddef.h>

static int absent;

static void update_absent(int step) {
#pragma omp target update to(absent)
}

static void *update_in_thread(void *unused) {
  int other = 0;
#pragma omp target update to(other)
  return NULL;
}

static void *fault_in_thread(void *unused) {
  int few[4] = {0}, *all = few, far = 5000;
#pragma omp target map(all[0:4])
  all[far] = 1;
  return NULL;
}

static void in_thread(void *(*work)(void *)) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}

int main(void) {
  update_absent(77);
  in_thread(update_in_thread);
  in_thread(fault_in_thread);
}
