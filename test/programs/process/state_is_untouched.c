// Rule: offloading leaves every handler, signal mask and signal stack as it was, also
// on threads that come and go with a signal pending.
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

static void *offload(void *unused) {
  sigset_t all, before, after;
  stack_t stack;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, NULL);
  pthread_sigmask(SIG_SETMASK, NULL, &before);
  pthread_kill(pthread_self(), SIGPROF);
  int on_host = 1;
#pragma omp target map(from: on_host)
  on_host = omp_is_initial_device();
  CHECK(!on_host, "the region did not run on a device");
  pthread_sigmask(SIG_SETMASK, NULL, &after);
  for (int sig = 1; sig < NSIG; sig++) CHECK(sigismember(&before, sig) == sigismember(&after, sig), "the mask changed");
  CHECK(!sigaltstack(NULL, &stack) && stack.ss_flags == SS_DISABLE, "the thread was given a signal stack");
  CHECK(sigtimedwait(&all, NULL, &(struct timespec){0}) == SIGPROF, "the pending signal is gone");
  return NULL;
}

int main(int argc, char **argv) {
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  if (argc == 1) {
    files.rlim_cur = 333;
    setrlimit(RLIMIT_NOFILE, &files);
    execl("/proc/self/exe", argv[0], "again", NULL);
  }
  CHECK(files.rlim_cur == 333, "the limit on open files was raised");
  for (int round = 0; round < 100; round++) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, offload, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  }
  for (int sig = 1; sig < 32; sig++) {
    struct sigaction action;
    CHECK(!sigaction(sig, NULL, &action) && (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN), "a handler was installed");
  }
  CHECK(setuid(getuid()) == 0, "a call that glibc relays to every thread failed");
  return 0;
}
