// With a command, changes what a process passes on and becomes that. Without, prints what it has inherited.
#define _GNU_SOURCE 1
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

int main(int count, char **command) {
  sigset_t mask;
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  if (count > 1) {
    for (const int *number = (int[]){SIGHUP, SIGPIPE, SIGQUIT, SIGUSR2, SIGCHLD, SIGRTMIN + 1, 0}; *number; number++) signal(*number, SIG_IGN);
    sigemptyset(&mask), sigaddset(&mask, SIGTERM), sigaddset(&mask, SIGUSR1), sigaddset(&mask, SIGPROF);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    dup2(1, 3), dup2(1, 7), close(0);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, files.rlim_max});
    return execv(command[1], command + 1);
  }
  sigprocmask(SIG_BLOCK, NULL, &mask);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (!sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN) printf("ignores %d\n", number);
    if (sigismember(&mask, number)) printf("blocks %d\n", number);
  }
  for (int number = 0; number < 200; number++)
    if (fcntl(number, F_GETFD) >= 0) printf("has %d\n", number);
  printf("may open %lu\n", files.rlim_cur);
}
