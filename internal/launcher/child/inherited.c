// go:build linux && cgo

// What the process has inherited, which Go changes as it starts and the program must get back.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "child.h"

static sigset_t ignored, blocked;
static bool was_closed[3];
static struct rlimit file_limit;

// These are for the program. Go finds them empty.
static struct {
  char *empty, *original;
} hidden[] = {{"GOGC=", NULL}, {"GOMEMLIMIT=", NULL}, {"GOMAXPROCS=", NULL}, {"GODEBUG=", NULL}};
enum { HIDDEN = sizeof hidden / sizeof *hidden };

__attribute__((constructor)) static void precede_go(void) {
  for (int signal = 1; signal < NSIG; signal++) {
    struct sigaction action;
    if (!sigaction(signal, NULL, &action) && action.sa_handler == SIG_IGN) sigaddset(&ignored, signal);
  }
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int number = 0; number < 3; number++) was_closed[number] = fcntl(number, F_GETFD) < 0;
  getrlimit(RLIMIT_NOFILE, &file_limit);
  for (char **variable = environ; *variable; variable++)
    for (int i = 0; i < HIDDEN; i++)
      if (!hidden[i].original && !strncmp(*variable, hidden[i].empty, strlen(hidden[i].empty)))
        hidden[i].original = *variable, *variable = hidden[i].empty;
}

const char *ferry_original_variable(const char *seen) {
  for (int i = 0; i < HIDDEN; i++)
    if (hidden[i].original && !strcmp(seen, hidden[i].empty)) return hidden[i].original;
  return seen;
}

// This also runs between fork and exec, so it makes only system calls.
int ferry_become(const char *path, char **arguments, char **environment) {
  for (int signal = 1; signal < NSIG; signal++)
    sigaction(signal, &(struct sigaction){.sa_handler = sigismember(&ignored, signal) ? SIG_IGN : SIG_DFL}, NULL);
  for (int number = 0; number < 3; number++)
    if (was_closed[number]) close(number);
  setrlimit(RLIMIT_NOFILE, &file_limit);
  sigprocmask(SIG_SETMASK, &blocked, NULL);
  execve(path, arguments, environment);
  return errno;
}
