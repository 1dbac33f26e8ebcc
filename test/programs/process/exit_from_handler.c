// Rule: a signal handler may call exit while it has interrupted a directive.
#include <omp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

static void leave(int sig) { exit(0); }

int main(void) {
  static char data[1 << 20];
  signal(SIGALRM, leave);
  for (int i = 0;; i++) {
#pragma omp target map(tofrom: data)
    data[0]++;
    if (i == 0) ualarm(20000, 0);
    CHECK(data[0] == (char)(i + 1), "a device write was lost");
  }
}
