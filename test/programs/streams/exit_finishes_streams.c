// Rule: exit first finishes what any thread has streamed, a later handler can still use
// streams, and an endless chain of callbacks neither holds the process up nor crashes it.
#include <ferry.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { REGIONS = 20 };

static ferry_stream *stream;
static int count;

static void *submit(void *unused) {
  ferry_stream_use(stream);
  for (int i = 0; i < REGIONS; i++) {
#pragma omp target nowait map(count)
    count += 1 + 0 * usleep(500);
  }
  return NULL;
}

static void go_on_for_ever(void *own) {
  ferry_stream_use(own);
#pragma omp target nowait
  {}
  ferry_future *done = ferry_stream_future(own);
  ferry_future_on_done(done, go_on_for_ever, own);
  ferry_future_release(done);
}

static void after_ferrys_handler(void) {
  if (!stream) return;
  CHECK(count == REGIONS, "exit did not wait");
  submit(NULL);
#pragma omp taskwait
  CHECK(count == 2 * REGIONS, "a stream did not work during exit");
}

int main(void) {
  atexit(after_ferrys_handler);
#pragma omp target  // loads the image, as libomp can crash in a child that is forked during any dlopen
  {}
  stream = ferry_stream_create();
  go_on_for_ever(ferry_stream_create());
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, submit, NULL), "no thread");
  pthread_join(thread, NULL);

  int status = 0;
  if (fork() == 0) {
    stream = NULL;
#pragma omp taskwait
    exit(3);
  }
  CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 3, "a forked child could not exit");
}
