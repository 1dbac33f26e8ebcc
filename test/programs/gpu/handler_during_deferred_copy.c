// Rule: the program's SIGSEGV handler has room on whichever thread delivers a deferred copy.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { PAGE = 4096, ROUNDS = 50 };
static char *page;
static volatile sig_atomic_t faults;

static void unprotect(int sig) {
  volatile char scratch[256 << 10];
  for (unsigned i = 0; i < sizeof scratch; i++) scratch[i] = 0x5a;
  mprotect(page, PAGE, PROT_READ | PROT_WRITE);
  faults++;
}

int main(void) {
  char *p = page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = unprotect}, NULL);
  p[0] = 7;
#pragma omp target enter data map(to : p[0 : PAGE])
  for (int round = 1; round <= ROUNDS; round++) {
    p[0] = 0;
    mprotect(p, PAGE, PROT_READ);
#pragma omp target update from(p[0 : PAGE]) nowait
#pragma omp taskwait
    CHECK(faults == round && p[0] == 7, "the copy did not come through the handler");
  }
  return 0;
}
