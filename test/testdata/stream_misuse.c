// usage: stream_misuse CASE
// Each case ends the process in the middle of its use of ferry.h.
#include <ferry.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *destroy(void *stream) {
  ferry_stream_destroy(stream);
  return NULL;
}

static void leave(void *unused) { exit(7); }

#define CASE(NAME) if (!strcmp(argv[1], NAME))

int main(int argc, char **argv) {
  ferry_stream *stream = ferry_stream_create();
  ferry_future *future = ferry_stream_future(stream);
  ferry_stream_use(stream);
  CASE("future") ferry_stream_future(NULL);
  CASE("after-stream") ferry_stream_after(NULL, future);
  CASE("after-future") ferry_stream_after(stream, NULL);
  CASE("poll") ferry_future_poll(NULL);
  CASE("wait") ferry_future_wait(NULL);
  CASE("on-done") ferry_future_on_done(NULL, leave, NULL);
  CASE("callback") ferry_future_on_done(future, NULL, NULL);
  CASE("list") ferry_future_join(NULL, 1);
  CASE("member") ferry_future_join((ferry_future *[]){future, NULL}, 2);
  CASE("destroyed") {
    pthread_t thread;
    pthread_create(&thread, NULL, destroy, stream);
    pthread_join(thread, NULL);
#pragma omp target nowait
    {}
  }
  CASE("reduction") {
    int sum = 0;
#pragma omp taskgroup task_reduction(+ : sum)
#pragma omp target nowait in_reduction(+ : sum)
    sum++;
  }
  CASE("fork") {
    if (fork() == 0) ferry_future_wait(future);
    wait(NULL);
    abort();
  }
  CASE("exit-in-callback") {
    ferry_future_on_done(future, leave, NULL);
    for (;;) pause();
  }
  CASE("exit-in-region") {
#pragma omp target nowait
    exit(7);
    ferry_future_wait(ferry_stream_future(stream));
  }
}
