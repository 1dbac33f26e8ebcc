// The cores, the stack and the signals of a new thread.
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "workers.h"

// A Go program links this file without libomp.
__attribute__((weak)) int omp_get_proc_bind(void), omp_get_num_places(void), omp_get_place_num_procs(int place);
__attribute__((weak)) void omp_get_place_proc_ids(int place, int *cores);
__attribute__((weak)) size_t kmp_get_stacksize_s(void);

enum { MAX_CORES = 8192 };
static cpu_set_t cores[MAX_CORES / CPU_SETSIZE];
static _Atomic int core_count;
static _Atomic size_t stack_size;

void ferry_ask_for_stack(size_t size) {
  for (size_t old = stack_size; old < size && !atomic_compare_exchange_weak(&stack_size, &old, size);) continue;
}

// If libomp binds threads, each has a part of the process's cores, and only its places tell of them all.
static void ask_libomp(void) {
  enum { USUAL_STACK = 8 << 20 };
  ferry_ask_for_stack(kmp_get_stacksize_s ? kmp_get_stacksize_s() : USUAL_STACK);
  sched_getaffinity(getpid(), sizeof cores, cores);
  for (int place = omp_get_proc_bind && omp_get_proc_bind() ? omp_get_num_places() : 0; place-- > 0;) {
    int count = omp_get_place_num_procs(place), numbers[count + 1];
    omp_get_place_proc_ids(place, numbers);
    for (int i = 0; i < count; i++) CPU_SET_S(numbers[i], sizeof cores, cores);
  }
  int count = CPU_COUNT_S(sizeof cores, cores);
  core_count = count ? count : 1;
}

int ferry_core_count(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!core_count) pthread_once(&once, ask_libomp);
  return core_count;
}

// If the cores are gone, the thread keeps those of its creator.
void ferry_unbind_thread(void) {
  if (core_count) sched_setaffinity(0, sizeof cores, cores);
}

size_t ferry_stack_size(void) {
  ferry_core_count();
  return stack_size;
}

struct start {
  void *(*body)(void *), *argument;
};

// In the library, pthread_create starts a thread on all the cores, with every signal blocked.
static void *begin_thread(void *argument) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
  struct start start = *(struct start *)argument;
  free(argument);
  sigset_t taken;
  sigemptyset(&taken);
  for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigaddset(&taken, faults[i]);
  pthread_sigmask(SIG_UNBLOCK, &taken, NULL);
  return start.body(start.argument);
}

int ferry_start_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *argument) {
  ferry_core_count();
  struct start *start = ferry_allocate(sizeof *start);
  *start = (struct start){body, argument};
  int error = pthread_create(thread, attributes, begin_thread, start);
  if (error) free(start);
  return error;
}

// The frame pointer leads debuggers back to the thread's own stack.
void ferry_call_on_stack(const void *argument, void (*function)(const void *), void *top);
__asm__(
    "  .text\n"
    "  .type ferry_call_on_stack, @function\n"
    "ferry_call_on_stack:\n"
    "  .cfi_startproc\n"
    "  push %rbp\n"
    "  .cfi_def_cfa_offset 16\n"
    "  .cfi_offset %rbp, -16\n"
    "  mov %rsp, %rbp\n"
    "  .cfi_def_cfa_register %rbp\n"
    "  mov %rdx, %rsp\n"
    "  call *%rsi\n"
    "  leave\n"
    "  .cfi_def_cfa %rsp, 8\n"
    "  ret\n"
    "  .cfi_endproc\n"
    "  .size ferry_call_on_stack, .-ferry_call_on_stack\n");

// A spare stack passes from thread to thread as work does, and has no parts.
struct spare_stack {
  struct ferry_work work;
  char *top;
};

static FERRY_THREAD_LOCAL struct spare_stack *unused_stack;

static void forget_stack(struct ferry_work *work) { unused_stack = NULL; }

static struct spare_stack *own_stack(void) {
  enum { GUARD = 64 << 10 };
  static const struct ferry_work_kind kind = {.size = sizeof(struct spare_stack), .at_thread_end = forget_stack};
  struct spare_stack *stack = (struct spare_stack *)ferry_own_work(&kind);
  if (stack->top) return stack;
  size_t size = (ferry_stack_size() + 2UL * GUARD - 1) & -(size_t)GUARD;
  char *pages =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages, GUARD, PROT_NONE))
    ferry_die("cannot make a stack of %zu bytes for a deferred region: %s", size, strerror(errno));
  stack->top = pages + size;
  return stack;
}

void ferry_call_with_workers_stack(void (*function)(const void *), const void *argument) {
  struct spare_stack *stack = unused_stack ? unused_stack : own_stack();
  unused_stack = NULL;
  ferry_call_on_stack(argument, function, stack->top);
  unused_stack = stack;
}
