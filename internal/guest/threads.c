// go:build linux && amd64

// The linker sends the library's calls about threads and signals here, those of Go's runtime among them.
#include <dlfcn.h>
#include <errno.h>
#include <link.h>

#include "guest.h"

int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *argument);
int __real_pthread_attr_init(pthread_attr_t *attributes);
int __real_pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes);

// Go installs no handler and changes none. A fault in a transfer is the program's.
int __wrap_sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
  return ferry_sigaction(signal, NULL, old);
}

// The default is ulimit -s, which jobs raise to gigabytes for their main thread. Drivers run on these stacks.
int __wrap_pthread_attr_init(pthread_attr_t *attributes) {
  enum { STACK = 8 << 20 };
  int error = __real_pthread_attr_init(attributes);
  return error ? error : pthread_attr_setstacksize(attributes, STACK);
}

static FERRY_THREAD_LOCAL void *stack_begin;
static FERRY_THREAD_LOCAL size_t stack_size;

bool ferry_remembers_stack(void) { return stack_size; }

// Go asks for the calling thread's stack in each call from another stack, such as a fiber's.
// For the main thread, glibc reads /proc/self/maps to answer.
int __wrap_pthread_getattr_np(pthread_t self, pthread_attr_t *attributes) {
  if (stack_size) return pthread_attr_setstack(attributes, stack_begin, stack_size);
  int error = __real_pthread_getattr_np(self, attributes);
  return error ? error : pthread_attr_getstack(attributes, &stack_begin, &stack_size);
}

// glibc ends the process when this count of threads falls to zero. It is exported for debuggers.
static atomic_uint *live_threads;

__attribute__((constructor(101))) static void find_count(void) {
  live_threads = dlvsym(RTLD_DEFAULT, "__nptl_nthreads", "GLIBC_PRIVATE");
  (void)dlerror();
  if (live_threads && *live_threads - 1 >= 1 << 22)
    live_threads = NULL;  // Linux has no more, so it means something else
}

bool ferry_threads_are_uncounted(void) { return live_threads; }

// These pass from thread to thread. A thread's first free would make glibc reserve 64 MiB for it.
struct start {
  void *(*body)(void *), *argument;
  struct start *next;
  _Atomic bool is_taken;
};

static struct start *take_start(void) {
  static _Atomic(struct start *) all;
  struct start *start = all;
  for (; start; start = start->next)
    if (!atomic_exchange(&start->is_taken, true)) return start;
  start = ferry_allocate(sizeof *start);
  *start = (struct start){.is_taken = true};
  while (!atomic_compare_exchange_weak(&all, &start->next, start)) continue;
  return start;
}

static void *run_uncounted(void *argument) {
  struct start *start = argument;
  ferry_unbind_thread();
  void *result = start->body(start->argument);
  start->is_taken = false;
  if (live_threads) ++*live_threads;  // glibc is about to count this thread out
  return result;
}

static int add_thread_variables(struct dl_phdr_info *file, size_t size, void *total) {
  for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++)
    if (part->p_type == PT_TLS) *(size_t *)total += part->p_memsz + part->p_align;
  return 0;
}

// glibc takes a thread's variables from its stack, and Fortran's threadprivate arrays can be larger than that.
static int create_with_whole_stack(pthread_t *thread, pthread_attr_t *attributes, struct start *start) {
  static _Atomic size_t known;  // those of files that are opened later live elsewhere
  size_t variables = known, stack;
  if (!variables) dl_iterate_phdr(add_thread_variables, &variables), known = variables;
  pthread_attr_getstacksize(attributes, &stack);
  pthread_attr_setstacksize(attributes, stack + variables);
  int error = __real_pthread_create(thread, attributes, run_uncounted, start);
  pthread_attr_setstacksize(attributes, stack);
  return error;
}

// ferry's threads take none of the program's signals, do not keep it alive, and are not bound to their creator's core.
// Every caller has attributes of its own. Go's threads are the detached ones, and it cannot do without them.
int __wrap_pthread_create(pthread_t *thread, pthread_attr_t *attributes, void *(*body)(void *), void *argument) {
  static FERRY_THREAD_LOCAL int refusals;  // Go tries 20 times, over 0.2 s
  struct start *start = take_start();
  start->body = body, start->argument = argument;
  sigset_t all, mask;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask);
  int error = create_with_whole_stack(thread, attributes, start), state;
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  if (!error && live_threads) --*live_threads;
  if (!error) return refusals = 0;
  start->is_taken = false;
  pthread_attr_getdetachstate(attributes, &state);
  if (state == PTHREAD_CREATE_DETACHED && (error != EAGAIN || ++refusals == 20)) ferry_die_of_limit("a thread", error);
  return error;
}
