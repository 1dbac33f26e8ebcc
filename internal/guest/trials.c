// go:build linux && amd64

// Trials of what the library counts on, for ferry info.
#include <dlfcn.h>
#include <time.h>

#include "guest.h"

// Go would catch these first of all. The process has installed no handler of its own.
bool ferry_handlers_are_untouched(void) {
  struct sigaction fault, broken_pipe;
  return !ferry_sigaction(SIGSEGV, NULL, &fault) && !ferry_sigaction(SIGPIPE, NULL, &broken_pipe) &&
         !((fault.sa_flags | broken_pipe.sa_flags) & SA_SIGINFO);
}

static void *ask_loader(void *unused) {
  dladdr((void *)ask_loader, &(Dl_info){0});
  return NULL;
}

static pthread_t rival;
static bool rival_has_waited;

static void race_for_loader(uintptr_t unused) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (pthread_create(&rival, &attributes, ask_loader, NULL)) return;
  nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
  rival_has_waited = pthread_tryjoin_np(rival, NULL);
}

bool ferry_loader_lock_holds(void) {
  ferry_with_loader_lock(race_for_loader, 0);
  return rival_has_waited && !pthread_join(rival, NULL);
}
