// go:build linux && amd64

// Holds a dying program until its reports are written. A handler cannot enter Go, so it wakes a goroutine.
#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

#include "debugger.h"
#include "shim.h"
#include "watch.h"

enum { PATIENCE_SECONDS = 5 };
static sem_t dying, reported;
static _Atomic uintptr_t fault_address;
static _Atomic bool has_reporter;

static void on_signal(int signal, siginfo_t *info, void *context) {
  int saved = errno;
  bool is_fault = (signal == SIGSEGV || signal == SIGBUS) && info->si_code > 0;
  if ((is_fault && ferry_watched_fault((uintptr_t)info->si_addr, context)) ||
      (signal == SIGTRAP && ferry_watched_step(context))) {
    errno = saved;
    return;
  }
  if (has_reporter && !ferry_forked) {
    struct timespec limit;
    if (is_fault) fault_address = (uintptr_t)info->si_addr | !info->si_addr;
    if (signal == SIGABRT) fault_address = UINTPTR_MAX;  // recorder.Aborted
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += fault_address ? ferry_note_fatal_mistake(PATIENCE_SECONDS) : PATIENCE_SECONDS;
    sem_post(&dying);
    while (sem_timedwait(&reported, &limit) && errno == EINTR) continue;
    sem_post(&reported);  // for other threads that have faulted too
  }
  ferry_sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
  (void)raise(signal);
}

void ferry_catch_signals(bool watches) {
  static const int fatal[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGINT, SIGTERM, SIGHUP, SIGTRAP};
  for (size_t i = 0; i < sizeof fatal / sizeof *fatal - !watches; i++) {
    struct sigaction old;
    if (!ferry_sigaction(fatal[i], NULL, &old) && old.sa_handler == SIG_DFL)
      ferry_sigaction(fatal[i], &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, NULL);
  }
}

void ferry_hold_death(void) {
  sem_init(&dying, 0, 0);
  sem_init(&reported, 0, 0);
  has_reporter = true;
}

bool ferry_watch_works(void) {
  struct sigaction fault, step;
  sigset_t blocked;
  return !ferry_sigaction(SIGSEGV, NULL, &fault) && fault.sa_sigaction == on_signal &&
         !ferry_sigaction(SIGTRAP, NULL, &step) && step.sa_sigaction == on_signal &&
         !pthread_sigmask(SIG_BLOCK, NULL, &blocked) && !sigismember(&blocked, SIGSEGV) &&
         !sigismember(&blocked, SIGTRAP);
}

uintptr_t ferry_await_death(void) {
  while (sem_wait(&dying)) continue;
  return fault_address;
}

void ferry_let_die(void) { sem_post(&reported); }
