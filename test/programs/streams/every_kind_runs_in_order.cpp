// Rule: a stream runs every kind of deferred directive in order, on the default device of the
// thread that gave it, and a future ends only after the firstprivate objects are destroyed.
// This one passes no host pointer to a kernel, so it also runs on GPUs and under the tools.
#include <ferry.h>
#include <omp.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { N = 1 << 18, ROUNDS = 8 };  // a copy of so many is handed to a stream actor

static int alive;

static void count(int change) { __atomic_add_fetch(&alive, change, __ATOMIC_SEQ_CST); }
#pragma omp begin declare variant match(device = {kind(nohost)})
static void count(int change) {}
#pragma omp end declare variant

struct counted {
  int value;
  explicit counted(int value) : value(value) { count(1); }
  counted(const counted &other) : value(other.value) { count(1); }
  ~counted() { count(-1); }
};

static void finish(ferry_stream *stream) {
  ferry_future *done = ferry_stream_future(stream);
  ferry_future_wait(done);
  CHECK(ferry_future_poll(done), "a future has not ended after a wait");
  ferry_future_release(done);
}

static void directives(ferry_stream *stream, int device) {
  unsigned *a = (unsigned *)calloc(N, sizeof *a), expected = 0;
  int marker = 0;
  counted factor(3);
  omp_set_default_device(device);
#pragma omp target enter data nowait map(to : a[0 : N])
  for (int round = 1; round <= ROUNDS; round++) {
#pragma omp target nowait firstprivate(factor) map(alloc : a[0 : N])
    a[0] = factor.value * a[0] + round, a[N - 1] = a[0];
    expected = 3 * expected + round;
#pragma omp target update nowait from(a[0 : N])
#pragma omp target update nowait to(a[0 : N])
  }
#pragma omp target enter data nowait map(alloc : marker)
#pragma omp target exit data nowait map(from : a[0 : N])
  omp_set_default_device(0);
  finish(stream);
  CHECK(a[0] == expected && a[N - 1] == expected, "the directives ran out of order");
  CHECK(omp_target_is_present(&marker, device), "a directive did not go to the default device of its thread");
#pragma omp target exit data device(device) map(release : marker)
  CHECK(alive == 1, "a firstprivate object has outlived its future");
  free(a);
}

static void routines(ferry_stream *stream, int device) {
  int host = omp_get_initial_device(), in[4] = {1, 2, 3, 4}, out[4] = {0}, corner[2] = {0};
  int *block = (int *)omp_target_alloc(sizeof in, device);
  size_t volume[] = {2, 1}, origin[] = {0, 0}, second_column[] = {0, 1}, square[] = {2, 2};
  omp_target_memcpy_async(block, in, sizeof in, 0, 0, device, host, 0, NULL);
#pragma omp target nowait device(device) is_device_ptr(block)
  for (int i = 0; i < 4; i++) block[i] *= 10;
  omp_target_memcpy_rect_async(corner, block, sizeof(int), 2, volume, origin, second_column, volume, square, host, device, 0, NULL);
  omp_target_memset_async(block, 0, sizeof(int), device, 0, NULL);
  omp_target_memcpy_async(out, block, sizeof out, 0, 0, host, device, 0, NULL);
  finish(stream);
  CHECK(corner[0] == 20 && corner[1] == 40 && out[0] == 0 && out[3] == 40, "the routines ran out of order");
  omp_target_free(block, device);
}

static void callback_sees_the_result(ferry_stream *stream) {
  static struct { int value, seen; sem_t called; } result;
  int *value = &result.value;
  sem_init(&result.called, 0, 0);
#pragma omp target nowait map(from : value[0 : 1])
  *value = 7;
  ferry_future *done = ferry_stream_future(stream);
  ferry_future_on_done(done, [](void *) { result.seen = result.value, sem_post(&result.called); }, NULL);
  ferry_future_release(done);
  while (sem_wait(&result.called)) continue;
  CHECK(result.seen == 7, "a callback came before the copy back");
}

int main() {
  int last_device = omp_get_num_devices() ? omp_get_num_devices() - 1 : 0;
  ferry_stream *stream = ferry_stream_create();
  CHECK(!ferry_stream_use(stream), "a new thread has a stream");
  directives(stream, last_device);
  routines(stream, last_device);
  callback_sees_the_result(stream);
  CHECK(ferry_stream_use(NULL) == stream, "the previous stream was not returned");
  ferry_stream_destroy(stream);
}
