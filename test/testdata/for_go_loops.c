// Each iteration waits for the other, so these end only on two threads. Nothing here asks about teams or threads.
#pragma omp begin declare target
static void meet(int *arrivals) {
  __atomic_add_fetch(arrivals, 1, __ATOMIC_SEQ_CST);
  while (__atomic_load_n(arrivals, __ATOMIC_SEQ_CST) < 2) continue;
}
#pragma omp end declare target

void combined(int *arrivals) {
#pragma omp target teams distribute parallel for map(arrivals[ : 1])
  for (int i = 0; i < 2; i++) meet(arrivals);
}

void distributed(int *arrivals) {
#pragma omp target teams distribute map(arrivals[ : 1])
  for (int i = 0; i < 2; i++) meet(arrivals);
}
