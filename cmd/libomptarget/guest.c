// go:build linux && amd64

// Keeps the Go runtime out of the program's sight. docs/architecture.md has the whole scheme.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>

#include "_cgo_export.h"

bool ferry_forked;
static struct rlimit file_limit;
// glibc ends the process when this count of threads falls to zero.
static atomic_uint *live_threads;

// The linker sends the Go runtime's calls of these two functions here.
int __real_sigaction(int signal, const struct sigaction *action, struct sigaction *old);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *argument);

// Go installs no handler and changes none. A fault in a transfer is the program's.
int __wrap_sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
  return __real_sigaction(signal, NULL, old);
}

struct start {
  void *(*body)(void *), *argument;
};

static void *run_uncounted(void *argument) {
  struct start start = *(struct start *)argument;
  free(argument);
  void *result = start.body(start.argument);
  if (live_threads) ++*live_threads;  // glibc is about to count this thread out
  return result;
}

// Go's threads take none of the program's signals, and do not keep it alive.
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *argument) {
  struct start *start = malloc(sizeof *start);
  if (!start) return EAGAIN;
  *start = (struct start){body, argument};
  sigset_t all, mask;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask);
  int error = __real_pthread_create(thread, attributes, run_uncounted, start);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  if (error) free(start);
  if (!error && live_threads) --*live_threads;
  return error;
}

// An element of runtime.sigtable.
struct go_signal {
  uint32_t flags;
  const char *name;
  size_t length;
};

extern char __ehdr_start[] __attribute__((visibility("hidden"))), _DYNAMIC[] __attribute__((visibility("hidden"))),
    _edata[] __attribute__((visibility("hidden")));

static bool describes(const struct go_signal *entry, const char *name) {
  return entry->length == strlen(name) && (uintptr_t)entry->name > (uintptr_t)__ehdr_start &&
         (uintptr_t)entry->name < (uintptr_t)_edata && !memcmp(entry->name, name, entry->length);
}

// Go unblocks SIGCHLD and SIGPROF on every thread that it meets, with a raw system
// call, because its table of signals says so. It exports no name for that table,
// and reads it before any Go code of ours can run, so it is found by its contents.
static void let_signals_stay_blocked(void) {
  enum { GO_UNBLOCKS = 1 << 7, SPAN = (SIGPROF - SIGCHLD + 1) * sizeof(struct go_signal) };
  for (char *at = _DYNAMIC; (uintptr_t)at + SPAN <= (uintptr_t)_edata; at += sizeof(void *)) {
    struct go_signal *child = (struct go_signal *)at, *profile = child + (SIGPROF - SIGCHLD);
    if (describes(child, "SIGCHLD: child status has changed") && describes(profile, "SIGPROF: profiling alarm clock")) {
      child->flags &= ~GO_UNBLOCKS;
      profile->flags &= ~GO_UNBLOCKS;
      return;
    }
  }
}

static void mark_child(void) {
  ferry_forked = true;
  ferry_self = NULL;
}

// The priority puts this before the start of the Go runtime.
__attribute__((constructor(101))) static void prepare_for_go(void) {
  let_signals_stay_blocked();
  getrlimit(RLIMIT_NOFILE, &file_limit);
  live_threads = dlsym(RTLD_DEFAULT, "__nptl_nthreads");
  (void)dlerror();
  pthread_atfork(NULL, NULL, mark_child);
}

// Go raises the limit on open files as it starts.
void ferry_restore_limits(void) { setrlimit(RLIMIT_NOFILE, &file_limit); }

// Until ferryBind has returned, the thread's goroutine has no room for a handler.
void ferry_bind_thread(void) {
  sigset_t all, mask;
  stack_t signal_stack;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask);
  sigaltstack(NULL, &signal_stack);
  ferryBind();
  if (signal_stack.ss_flags & SS_DISABLE) sigaltstack(&signal_stack, NULL);  // Go's has only 32 KiB
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
}
