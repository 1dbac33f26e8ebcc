// go:build linux && amd64

// What each thread needs so that its own stack can be watched, and so that the overflow of that can be reported.
#include <alloca.h>
#include <errno.h>
#include <sys/mman.h>

#include "parts.h"

// The program's handlers run on it too.
enum { SIGNAL_STACK = 1 << 20 };

// A thread leaves its signal stack to a later one. The record lies at the top, and the list only grows.
struct signal_stack {
  struct signal_stack *next;
  _Atomic long ended_thread;  // 0 while it is in use
  uintptr_t held_begin, held_end;
};

static _Atomic(struct signal_stack *) signal_stacks;

static FERRY_THREAD_LOCAL struct {
  struct signal_stack *signal_stack;
  stack_t programs;       // the signal stack that the program takes the thread to have
  uintptr_t frame;        // of the directive under way
  uintptr_t bottom, top;  // of the stack
  bool holds_frame, has_lent_frame;
} thread;

_Atomic int ferry_device_code_runs;

static bool has_ended(struct signal_stack *stack) {
  long id = stack->ended_thread, process = ferry_syscall(SYS_getpid, 0, 0, 0, 0, 0, 0);
  return id && ferry_syscall(SYS_tgkill, process, id, 0, 0, 0, 0) == -ESRCH &&
         atomic_compare_exchange_strong(&stack->ended_thread, &id, 0);
}

static struct signal_stack *take_signal_stack(void) {
  for (struct signal_stack *stack = signal_stacks; stack; stack = stack->next)
    if (stack->ended_thread && has_ended(stack)) return stack;
  char *pages = ferry_map_pages(SIGNAL_STACK);
  if (!pages) ferry_die_of_limit("a signal stack for ferry check", ENOMEM);
  ferry_syscall(SYS_mprotect, (long)pages, PAGE, PROT_NONE, 0, 0, 0);
  struct signal_stack *stack = (struct signal_stack *)(pages + SIGNAL_STACK) - 1;
  while (!atomic_compare_exchange_weak(&signal_stacks, &stack->next, stack)) continue;
  return stack;
}

// Linux writes to a thread's control block when it likes, and the handlers need their variables.
static void hold_own_variables(struct signal_stack *stack) {
  // The block has this size in glibc 2.36. It ends the stack, so more would keep the next mapping's first page open.
  enum { CONTROL_BLOCK = 2368, OTHER_VARIABLES = 1 << 10 };
  if (stack->held_end) ferry_release(stack->held_begin, stack->held_end);
  uintptr_t begin = lower((uintptr_t)&thread, (uintptr_t)&errno) - OTHER_VARIABLES,
            end = pthread_self() + CONTROL_BLOCK;
  bool is_held = ferry_need_page(begin) && ferry_need_page(end) && ferry_hold(begin, end);
  stack->held_begin = begin, stack->held_end = is_held ? end : 0;
}

stack_t ferry_prepare_thread(void) {
  if (!thread.signal_stack) {
    hold_own_variables(thread.signal_stack = take_signal_stack());
    thread.programs.ss_flags = SS_DISABLE;
  }
  size_t size = SIGNAL_STACK - PAGE - sizeof *thread.signal_stack;
  return (stack_t){.ss_sp = (char *)thread.signal_stack - size, .ss_size = size};
}

void ferry_end_thread(void) {
  ferry_lose_range(thread.bottom, thread.top, false);
  thread.signal_stack->ended_thread = ferry_syscall(SYS_gettid, 0, 0, 0, 0, 0, 0);
}

long ferry_set_signal_stack(const stack_t *stack, stack_t *old, const ucontext_t *context) {
  stack_t real = ferry_prepare_thread(), before = thread.programs;
  if ((uintptr_t)context->uc_mcontext.gregs[REG_RSP] - (uintptr_t)real.ss_sp < real.ss_size)
    before = real, before.ss_flags = SS_ONSTACK;  // a checked longjmp out of a handler asks
  if (stack) thread.programs = stack->ss_flags & SS_DISABLE ? (stack_t){.ss_flags = SS_DISABLE} : *stack;
  if (old) *old = before;
  return 0;
}

static void meet_thread(void) {
  pthread_attr_t attributes;
  void *bottom = NULL;
  size_t size = 1;
  if (!ferry_get_thread_attributes(pthread_self(), &attributes)) {
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
  }
  thread.top = (uintptr_t)bottom + size, thread.bottom = (uintptr_t)bottom;
  stack_t stack;
  if (ferry_dispatches || sigaltstack(NULL, &stack) || !(stack.ss_flags & SS_DISABLE)) return;
  stack = ferry_prepare_thread();
  sigaltstack(&stack, NULL);
}

uintptr_t ferry_stack_above(uintptr_t address) {
  return thread.bottom < thread.frame && thread.frame <= address && address < thread.top ? thread.top : 0;
}

// A directive's rows are in its caller's frame, which may share a page with a variable that is watched.
enum { CALLERS_FRAME = 2 * PAGE };

static void hold_frame(void) {
  thread.holds_frame = ferry_need_page(thread.frame) && ferry_hold(thread.frame, thread.frame + CALLERS_FRAME);
}

static void release_frame(void) {
  if (thread.holds_frame) ferry_release(thread.frame, thread.frame + CALLERS_FRAME);
  thread.holds_frame = false;
}

// These frames start a page further down, so they are never closed with the program's.
__attribute__((noinline)) static int run_beneath(int (*run)(void *), void *call, uintptr_t frame) {
  uintptr_t outer_frame = thread.frame;
  bool held_outer = thread.holds_frame;
  thread.frame = frame;
  hold_frame();
  if (!thread.top) meet_thread();
  ferry_rescan_files();
  int result = run(call);
  release_frame();
  thread.frame = outer_frame, thread.holds_frame = held_outer;
  return result;
}

int ferry_watch_directive(int (*run)(void *), void *call) {
  char gap[PAGE];
  __asm__("" : : "r"(gap) : "memory");
  int result = run_beneath(run, call, (uintptr_t)(gap + PAGE));
  __asm__("" : : "r"(gap) : "memory");
  return result;
}

void ferry_begin_device_code(bool is_followed, bool has_pointees) {
  ferry_device_code_runs++;
  if (is_followed) ferry_pulse = &ferry_faults;
  if (has_pointees && thread.holds_frame) release_frame(), thread.has_lent_frame = true;
}

void ferry_end_device_code(void) {
  if (thread.has_lent_frame) hold_frame(), thread.has_lent_frame = false;
  ferry_pulse = NULL;
  ferry_device_code_runs--;
}
