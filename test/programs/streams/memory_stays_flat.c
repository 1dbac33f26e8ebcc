// Rule: a thread that never waits in OpenMP keeps nothing of the directives that have ended.
#include <ferry.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { ROUNDS = 40, EACH = 2000 };

static char tokens[ROUNDS][EACH];  // each directive depends on a new address
static int count;

static void run_round(int round) {
  ferry_stream *stream = ferry_stream_create();
  ferry_stream_use(stream);
  for (int i = 0; i < EACH; i++) {
#pragma omp target nowait map(count) depend(out : tokens[round][i])
    count++;
  }
  ferry_future *done = ferry_stream_future(stream);
  ferry_stream_destroy(stream);
  ferry_future_wait(done);
  ferry_future_release(done);
}

// A leak shows in every round, and a new worker's memory only in one.
int main(void) {
  int flat_rounds = 0;
  for (int round = 0; round < ROUNDS; round++) {
    size_t before = mallinfo2().uordblks;
    run_round(round);
    flat_rounds += mallinfo2().uordblks < before + EACH * sizeof(void *);
  }
  CHECK(count == ROUNDS * EACH, "a region was lost");
  CHECK(flat_rounds >= ROUNDS / 4, "the heap keeps growing");
}
