// go:build linux && cgo

// Passes signals to the child. Go's own handler cannot tell who has sent one.
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"

static pid_t child;
static struct sigaction gos_actions[NSIG];

static bool is_about_this_process(int signal, const siginfo_t *info) {
  if (info->si_code <= 0) return info->si_pid == getpid();
  return signal == SIGCHLD || signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
         signal == SIGTRAP || signal == SIGSYS;
}

// A terminal signals the whole of a job, but tells only a session's leader that it has hung up.
// The child's own signal was for its group, or else not for itself.
static bool is_not_for_child(int signal, const siginfo_t *info) {
  if (info->si_code <= 0) return info->si_pid == child;
  bool is_terminals = signal == SIGINT || signal == SIGQUIT || signal == SIGTSTP || signal == SIGTTIN ||
                      signal == SIGTTOU || signal == SIGWINCH ||
                      ((signal == SIGHUP || signal == SIGCONT) && getsid(0) != getpid());
  return info->si_code == SI_KERNEL && is_terminals;
}

static void relay(int signal, siginfo_t *info, void *context) {
  int saved = errno;
  const struct sigaction *gos = &gos_actions[signal];
  if (is_about_this_process(signal, info)) {
    if (gos->sa_flags & SA_SIGINFO) gos->sa_sigaction(signal, info, context);
  } else if (!is_not_for_child(signal, info)) {
    info->si_code == SI_QUEUE ? sigqueue(child, signal, info->si_value) : kill(child, signal);
  }
  errno = saved;
}

static _Noreturn void wait_to_become(const char *path, char **arguments, char **environment, const int channel[2]) {
  char go;
  close(channel[0]);
  if (read(channel[1], &go, 1) == 1) {
    unsigned char error = ferry_become(path, arguments, environment);
    (void)!write(channel[1], &error, 1);
  }
  _exit(127);
}

pid_t ferry_fork_held(const char *path, char **arguments, char **environment, const int channel[2], bool outlives) {
  struct sigaction relaying = {.sa_sigaction = relay, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  sigset_t mask;
  sigfillset(&relaying.sa_mask);
  pthread_sigmask(SIG_SETMASK, &relaying.sa_mask, &mask);
  child = fork();
  if (!child) {
    if (!outlives) prctl(PR_SET_PDEATHSIG, SIGKILL);  // the one signal that ends the parent before it can be passed on
    wait_to_become(path, arguments, environment, channel);
  }
  for (int signal = 1; signal < NSIG && child > 0; signal++)
    if (!sigaction(signal, NULL, &gos_actions[signal])) sigaction(signal, &relaying, NULL);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  return child;
}

void ferry_await_child(void) {
  sigset_t none, mask;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, &mask);  // the child may unblock what it has inherited
  for (siginfo_t event; !waitid(P_PID, child, &event, WEXITED | WSTOPPED | WNOWAIT) && event.si_code == CLD_STOPPED;) {
    // Whoever sends SIGSTOP to the child alone will wake only the child.
    if (!waitid(P_PID, child, &event, WSTOPPED | WNOHANG) && event.si_pid && event.si_status != SIGSTOP)
      (void)raise(SIGSTOP);
  }
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  for (int signal = 1; signal < NSIG; signal++) sigaction(signal, &gos_actions[signal], NULL);
}
