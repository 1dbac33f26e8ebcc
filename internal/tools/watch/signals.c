// go:build linux && amd64

// The watcher's handler. While system calls are dispatched it stands in front of every handler of the program's, so
// that those run on a stack that is never closed, and that none takes or blocks the signals of a watch.
#include <errno.h>

#include "parts.h"

// glibc has the first real-time signals for itself, and waits for their handlers.
enum { SIGNALS = 64, SIGRTMIN_OF_LINUX = 32, HAS_RESTORER = 0x4000000, FROM_DISPATCH = 2 };

// As the system call has it.
struct action {
  union {
    void (*plain)(int);
    void (*handler)(int, siginfo_t *, void *);
  };
  unsigned long flags;
  void (*restorer)(void);
  uint64_t mask;
};

static struct action programs[SIGNALS + 1];
static FERRY_THREAD_LOCAL uint64_t seemingly_blocked;
static _Atomic uint64_t handled;  // the signals with a handler of the program's

static const uint64_t watchers = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS);
static const uint64_t fatal = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGFPE) |
                              SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGTERM) | SIGNAL_BIT(SIGHUP);

static uint64_t change_mask(int how, uint64_t signals) {
  uint64_t old;
  ferry_syscall(SYS_rt_sigprocmask, how, (long)&signals, (long)&old, sizeof old, 0, 0);
  return old;
}

static long set_real_action(int signal, const struct action *action, struct action *old) {
  return ferry_syscall(SYS_rt_sigaction, signal, (long)action, (long)old, sizeof action->mask, 0, 0);
}

static enum ferry_sighting_kind kind_of_death(int signal, bool is_fault, uintptr_t address, const greg_t *registers) {
  enum { LARGEST_FRAME = 64 << 20, BENEATH = 256 };
  uintptr_t stack = registers[REG_RSP];
  if (!is_fault) return signal == SIGABRT ? FERRY_ABORTS : FERRY_IS_KILLED;
  // Beneath a stack lies no memory, so the stack pointer's own page is missing too.
  unsigned char is_resident;
  bool is_near = address + BENEATH - stack < LARGEST_FRAME;
  bool is_beyond =
      ferry_syscall(SYS_mincore, (long)page_of(stack), 1, (long)&is_resident, 0, 0, 0) || !(is_resident & 1);
  return address + BENEATH - stack < PAGE || (is_near && is_beyond) ? FERRY_OVERFLOWS_STACK : FERRY_CRASHES;
}

static void install(int signal);

static void pass_on(int signal, siginfo_t *info, ucontext_t *context) {
  struct action theirs = programs[signal];
  bool is_fault = (signal == SIGSEGV || signal == SIGBUS) && info->si_code > 0;
  uintptr_t address = is_fault ? (uintptr_t)info->si_addr : 0;
  enum ferry_sighting_kind kind = kind_of_death(signal, is_fault, address, context->uc_mcontext.gregs);
  if (theirs.plain == SIG_IGN && info->si_code <= 0) return;
  if (is_fault && ferry_is_watching &&
      ferry_report(&(struct ferry_sighting){.kind = kind, .address = address}, context))
    return;
  if (theirs.plain == SIG_DFL || theirs.plain == SIG_IGN) {
    ferry_report(&(struct ferry_sighting){.kind = kind, .address = address, .is_fatal = true}, context);
    set_real_action(signal, &(struct action){.plain = SIG_DFL}, NULL);
    change_mask(SIG_UNBLOCK, SIGNAL_BIT(signal));
    (void)raise(signal);
    return;
  }
  if (theirs.flags & SA_RESETHAND) programs[signal].plain = SIG_DFL, install(signal);
  uint64_t *mask = (uint64_t *)&context->uc_sigmask;
  if (SIGNAL_BIT(signal) & watchers) change_mask(SIG_SETMASK, (*mask | theirs.mask) & ~watchers);
  theirs.handler(signal, info, context);
  *mask &= ~watchers;
}

static void on_signal(int signal, siginfo_t *info, void *context) {
  if (signal == SIGSYS && info->si_code == FROM_DISPATCH) return ferry_dispatch(context);
  if (signal == SIGTRAP && info->si_code == TRAP_TRACE && ferry_end_step(context)) return;
  if (signal == SIGSEGV && info->si_code > 0 &&
      (ferry_finish_clone(context) || ferry_begin_step((uintptr_t)info->si_addr, context)))
    return;
  if (SIGNAL_BIT(signal) & FERRY_FAULT_SIGNALS && info->si_code > 0) ferry_end_step(context);
  if (ferry_dispatches) change_mask(SIG_UNBLOCK, watchers);  // sigsuspend and its like set a mask of their own
  pass_on(signal, info, context);
}

static void install(int signal) {
  struct action action = programs[signal];
  uint64_t bit = SIGNAL_BIT(signal);
  if (action.plain != SIG_DFL && action.plain != SIG_IGN && (signal < SIGRTMIN_OF_LINUX || signal >= SIGRTMIN))
    handled |= bit & ~FERRY_FAULT_SIGNALS;
  else
    handled &= ~bit;
  if (bit & watchers)
    action = (struct action){.flags = SA_NODEFER | SA_RESTART, .mask = signal == SIGSYS ? 0 : ~FERRY_FAULT_SIGNALS};
  if (bit & watchers || (action.plain == SIG_DFL ? bit & fatal : action.plain != SIG_IGN)) {
    action.flags = (action.flags & ~SA_RESETHAND) | SA_SIGINFO | SA_ONSTACK | HAS_RESTORER;
    action.handler = on_signal, action.restorer = ferry_sigaction_return, action.mask &= ~watchers;
  }
  set_real_action(signal, &action, NULL);
}

void ferry_take_over_signals(void) {
  for (int signal = 1; signal <= SIGNALS; signal++) {
    set_real_action(signal, NULL, &programs[signal]);
    if (programs[signal].plain != SIG_IGN || SIGNAL_BIT(signal) & watchers) install(signal);
  }
  seemingly_blocked = change_mask(SIG_UNBLOCK, watchers) & watchers;
}

long ferry_set_action(long signal, const void *action, void *old, long size) {
  if (signal < 1 || signal > SIGNALS || size != sizeof watchers) return -EINVAL;
  if (action && (signal == SIGKILL || signal == SIGSTOP)) return -EINVAL;
  struct action before = programs[signal];
  if (action) programs[signal] = *(const struct action *)action, install((int)signal);
  if (old) *(struct action *)old = before;
  return 0;
}

// The handler of SIGSYS runs with the program's mask, so the real call checks the arguments and gives the result.
long ferry_set_mask(const long *args, ucontext_t *context) {
  uint64_t before = seemingly_blocked, *old = (uint64_t *)args[2];
  long result = ferry_call_with_buffers(SYS_rt_sigprocmask, args, context);
  if (result) return result;
  if (args[1]) {
    uint64_t mask = change_mask(SIG_UNBLOCK, watchers);
    *(uint64_t *)&context->uc_sigmask = mask & ~watchers;
    if (args[0] == SIG_UNBLOCK) seemingly_blocked &= ~*(uint64_t *)args[1];
    if (args[0] != SIG_UNBLOCK) seemingly_blocked = (args[0] == SIG_BLOCK ? before : 0) | (mask & watchers);
  }
  if (old) *old |= before;
  return 0;
}

uint64_t ferry_defer_handlers(void) {
  uint64_t signals = handled;
  return signals ? signals & ~change_mask(SIG_BLOCK, signals) : 0;
}

void ferry_admit_handlers(uint64_t deferred) {
  if (deferred) change_mask(SIG_UNBLOCK, deferred);
}

void ferry_catch_signals(void) {
  struct sigaction old, ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
  *(uint64_t *)&ours.sa_mask = ~FERRY_FAULT_SIGNALS;
  for (int signal = 1; !ferry_dispatches && signal < SIGSYS; signal++)
    if (SIGNAL_BIT(signal) & fatal || (signal == SIGTRAP && ferry_is_watching))
      if (!ferry_sigaction(signal, NULL, &old) && old.sa_handler == SIG_DFL) ferry_sigaction(signal, &ours, NULL);
}

enum ferry_sight ferry_sight(void) {
  if (ferry_is_blinded) return FERRY_SEES_NOTHING;
  if (ferry_dispatches) return ferry_knows_heap ? FERRY_SEES_HEAP : FERRY_SEES_HOST;
  struct sigaction fault, step;
  bool works = !ferry_sigaction(SIGSEGV, NULL, &fault) && fault.sa_sigaction == on_signal &&
               !ferry_sigaction(SIGTRAP, NULL, &step) && step.sa_sigaction == on_signal &&
               !(change_mask(SIG_BLOCK, 0) & watchers & ~SIGNAL_BIT(SIGSYS));
  return works && !ferry_is_under_valgrind() ? FERRY_SEES_DEVICES : FERRY_SEES_NOTHING;
}
