// Rule: what a kernel prints has reached standard output when its region ends.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

int main(void) {
  FILE *output = tmpfile();
  CHECK(output && dup2(fileno(output), STDOUT_FILENO) >= 0, "cannot redirect the output");
  int answer = 42;
#pragma omp target map(to: answer)
  printf("%d on the %s\n", answer, omp_is_initial_device() ? "host" : "device");
  fflush(stdout);

  char text[64] = "";
  CHECK(pread(fileno(output), text, sizeof text - 1, 0) > 0, "nothing was printed");
  CHECK(!strcmp(text, "42 on the device\n"), text);
  return 0;
}
