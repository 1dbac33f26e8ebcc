// Rule: a long loop gets a thread for each core of the process, even where it has been brief before, and
// though the thread that launches it is bound to one core. Each iteration waits until all have started.
// env: OMP_PROC_BIND=true
// llvm22: fails
// flags: -D_GNU_SOURCE
#include <sched.h>
#include <unistd.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

static void loop(int cores, int waits) {
  int arrived = 0;
  int widest = 0;
#pragma omp target teams distribute map(arrived) reduction(max : widest)
  for (int i = 0; i < 16 * cores; i++) {
    if (!waits || i % 16) continue;
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    widest = CPU_COUNT(&allowed);
    __atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < cores) usleep(100);
  }
  CHECK(!waits || widest == cores, "the workers are bound to the cores of the thread that started them");
}

int main(void) {
  int cores = omp_get_num_procs();
  for (int round = 1; round <= 2000; round++) loop(cores, round % 1000 == 0);
  return 0;
}
