// Rule: offloading in a forked child stops it at once with a message, and the parent
// goes on.
// expect-stderr: a forked child cannot offload
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

int main(void) {
  int x = 0, status;
#pragma omp target map(tofrom: x)
  x++;
  if (fork() == 0) {
#pragma omp target map(tofrom: x)
    x++;
    _Exit(0);
  }
  CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT, "the child did not abort");
#pragma omp target map(tofrom: x)
  x++;
  CHECK(x == 2, "the parent's region failed");
  return 0;
}
