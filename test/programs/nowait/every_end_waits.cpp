// Rule: the end of a taskgroup, a barrier, the end of a parallel region and that of a thread each wait for the
// deferred regions within, also for those of tasks that have ended. A region has its task's device and private data.
// flags: -Wno-openmp-mapping
// llvm22: fails
#include <pthread.h>
#include <unistd.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

static int ended, copies;
#pragma omp declare target enter(copies)

static void count(int change) {
  if (omp_is_initial_device()) __atomic_add_fetch(&copies, change, __ATOMIC_SEQ_CST);
}

struct counted {
  int value = 1;
  counted() { count(1); }
  counted(const counted &) { count(1); }
  ~counted() { value = 0, count(-1); }
};

static void defer(int microseconds) {
  int *count = &ended;
  int step = 1;
  omp_set_default_device(2);
#pragma omp target nowait is_device_ptr(count) firstprivate(step)
  {
    usleep(microseconds);
#pragma omp atomic
    *count += step * (omp_get_device_num() == 2);
  }
  omp_set_default_device(0);
  step = 0;
}

static void defer_in_task(int microseconds) {
#pragma omp task
  defer(microseconds);
}

static void *on_thread(void *) { return defer(2000), defer_in_task(2000), nullptr; }

int main() {
  for (int round = 0; round < 60; round++) {
    int pause = round % 3 ? 0 : 2000, threads = 1 + round % 4;
    ended = 0;
#pragma omp taskgroup
    defer(pause), defer_in_task(pause);
    CHECK(ended == 2, "a taskgroup ended early");
#pragma omp parallel num_threads(threads)
    {
      defer(pause), defer_in_task(pause);
#pragma omp barrier
      CHECK(ended >= 2 + 2 * threads, "a barrier ended early");
      defer(pause), defer_in_task(pause);
    }
    CHECK(ended == 2 + 4 * threads, "a parallel region ended early");
  }
  for (int round = 0; round < 5; round++) {
    pthread_t thread;
    ended = 0;
    CHECK(!pthread_create(&thread, nullptr, on_thread, nullptr), "cannot create a thread");
    pthread_join(thread, nullptr);
    CHECK(ended == 2, "a thread ended early");
  }

  for (int round = 0; round < 20; round++) {
    counted object;
    int seen = 0;
#pragma omp target nowait if (round % 2) firstprivate(object) map(seen)
    seen = object.value + omp_is_initial_device();
#pragma omp taskwait
    CHECK(seen == 2 - round % 2 && copies == 1, "a private object was destroyed early, or never");
  }
  return 0;
}
