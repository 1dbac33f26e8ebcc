// Rule: each of OpenMP's waits covers a streamed directive as it would a plain one, and a
// taskgroup or a team does not wait for what was streamed before it.
#include <ferry.h>
#include <omp.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

// The sleep only makes a wait that is missing show.
static void set_soon(int *flag) {
  ferry_stream *stream = ferry_stream_create(), *previous = ferry_stream_use(stream);
#pragma omp target nowait map(from : flag[0 : 1])
  *flag = 1 + 0 * usleep(2000);
  ferry_stream_use(previous);
  ferry_stream_destroy(stream);
}

static void inner_waits(void) {
  int in_group = 0, in_task = 0, in_final = 0;
#pragma omp taskgroup
  {
    set_soon(&in_group);
#pragma omp task shared(in_task)
    set_soon(&in_task);
  }
  CHECK(in_group && in_task, "a taskgroup did not wait");
#pragma omp task final(1) if (0) shared(in_final)
  set_soon(&in_final);
  CHECK(in_final, "a final task deferred a directive");
}

static void outer_waits(void) {
  int before_taskwait = 0, before_barrier = 0;
  set_soon(&before_taskwait);
#pragma omp taskwait
  CHECK(before_taskwait, "a taskwait did not wait");
  set_soon(&before_barrier);
#pragma omp barrier
  CHECK(before_barrier, "a barrier did not wait");
}

static void team(int threads) {
  int at_end[2] = {0, threads == 1};
#pragma omp parallel num_threads(threads)
  {
    inner_waits();
    outer_waits();
    set_soon(&at_end[omp_get_thread_num()]);
  }
  CHECK(at_end[0] && at_end[1], "a parallel region ended before its directives");
}

// A thread of a team goes on after its directive, as any other does.
static void team_is_not_blocked(ferry_stream *stream) {
#pragma omp parallel num_threads(2)
#pragma omp single
  {
    sem_t gate_itself, *gate = &gate_itself;
    sem_init(gate, 0, 0);
    ferry_stream_use(stream);
#pragma omp target nowait is_device_ptr(gate)
    while (sem_wait(gate)) continue;
    ferry_stream_use(NULL);
    ferry_future *done = ferry_stream_future(stream);
    sem_post(gate);
    ferry_future_wait(done);
    ferry_future_release(done);
  }
}

int main(void) {
  ferry_stream *stream = ferry_stream_create();
  outer_waits();
  team_is_not_blocked(stream);

  sem_t gate_itself, *gate = &gate_itself;
  sem_init(gate, 0, 0);
  ferry_stream_use(stream);
#pragma omp target nowait is_device_ptr(gate)
  while (sem_wait(gate)) continue;
  inner_waits();
  team(2);
  team(1);
  sem_post(gate);
#pragma omp taskwait
  ferry_stream_destroy(stream);
}
