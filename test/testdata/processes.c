// Makes mistakes in processes that change, or end early, as its argument says.
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534 };
static int first, second;

static void early(void) {
#pragma omp target update to(first)
}

static void late(void) {
#pragma omp target update to(second)
}

static void launch(void) {
#pragma omp target
  ;
}

static void become_nobody(void) {
  if (chdir("/") || setgid(NOBODY) || setuid(NOBODY)) abort();
}

// Each variable is a finding of its own.
#define PRAGMA(text) _Pragma(#text)
#define ONE(name) \
  int name = 0;   \
  PRAGMA(omp target update to(name))
#define FOUR(name) ONE(name##0) ONE(name##1) ONE(name##2) ONE(name##3)
#define SIXTEEN(name) FOUR(name##0) FOUR(name##1) FOUR(name##2) FOUR(name##3)

static void many(void) { SIXTEEN(a) SIXTEEN(b) }

int main(int argc, char **argv) {
  umask(077);
  if (!strcmp(argv[1], "setuid-first")) become_nobody();
  if (!strcmp(argv[1], "no-kernel")) return omp_target_is_present(&first, 0);
  launch();
  if (!strcmp(argv[1], "exit-at-once")) _exit(0);
  early();
  if (!strcmp(argv[1], "setuid")) become_nobody();
  if (!strcmp(argv[1], "clearenv")) clearenv();
  if (!strcmp(argv[1], "closed")) {
    for (int number = 3; number < 100; number++) close(number);
    become_nobody();
  }
  if (!strcmp(argv[1], "child")) {
    if (!fork()) _exit(execl(argv[0], "helper", "alone", NULL));
    wait(NULL);
  }
  late();
  if (!strcmp(argv[1], "many")) many(), _exit(0);
}
