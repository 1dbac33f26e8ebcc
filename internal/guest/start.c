// go:build linux && amd64

// Starts Go at the first use of a device, so that a program may fork until then.
#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include "guest.h"

bool ferry_forked;
static _Atomic bool has_begun;
static struct rlimit file_limit;

// Go's constructor, if the overlay has held it back.
static void (*go_constructor)(int count, char **arguments);

void ferry_hold_go(void (*constructor)(int, char **)) { go_constructor = constructor; }

bool ferry_go_starts_late(void) { return go_constructor; }

static char **environment;
static size_t variable_count;

static void copy_environment(void) {
  while (environ && environ[variable_count]) variable_count++;
  environment = (char **)ferry_allocate((variable_count + 1) * sizeof *environment);
  for (size_t i = 0; i < variable_count; i++)
    environment[i] = memcpy(ferry_allocate(strlen(environ[i]) + 1), environ[i], strlen(environ[i]) + 1);
}

static const char *value_in(const char *variable, const char *name) {
  size_t length = strlen(name);
  return !strncmp(variable, name, length) && variable[length] == '=' ? variable + length + 1 : NULL;
}

const char *ferry_getenv(const char *name) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, copy_environment);
  const char *value = NULL;
  for (size_t i = 0; i < variable_count && !value; i++) value = value_in(environment[i], name);
  return value;
}

// Go gets what Linux would give a program without variables: the library reads its own through ferry_getenv.
static void call_constructor(void) {
  static char seed[16];  // Go writes to it, so it cannot be the program's
  static struct {
    char *arguments[2], *variables[1];
    Elf64_auxv_t facts[5];
  } start = {.facts = {{.a_type = AT_PAGESZ}, {.a_type = AT_SYSINFO_EHDR}, {.a_type = AT_SECURE}}};
  int programs_error = errno;
  start.arguments[0] = program_invocation_name;
  Elf64_auxv_t *fact = start.facts;
  for (; fact->a_type; fact++) fact->a_un.a_val = getauxval(fact->a_type);
  if (getrandom(seed, sizeof seed, GRND_NONBLOCK) == sizeof seed) *fact = (Elf64_auxv_t){AT_RANDOM, {(uintptr_t)seed}};
  getrlimit(RLIMIT_NOFILE, &file_limit);
  go_constructor(1, start.arguments);
  errno = programs_error;
}

static void mark_child(void) { ferry_forked = has_begun || !go_constructor || ferry_has_had_work(); }

// The priority puts this before Go's constructor.
__attribute__((constructor(101))) static void prepare_for_go(void) {
  getrlimit(RLIMIT_NOFILE, &file_limit);
  pthread_atfork(NULL, NULL, mark_child);
}

// Go raises the limit on open files as it starts.
void ferry_restore_limits(void) { setrlimit(RLIMIT_NOFILE, &file_limit); }

// Go has a record ready for one new thread, which then makes that of the next. Others would spin meanwhile, so they
// take turns. Until first_call has returned, the thread's goroutine has no room for a handler.
void ferry_bind_thread(void (*first_call)(void)) {
  static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
  sigset_t all, mask;
  stack_t signal_stack;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &mask);
  sigaltstack(NULL, &signal_stack);
  bool is_first = !atomic_exchange(&has_begun, true);
  if (is_first && go_constructor) call_constructor();
  pthread_mutex_lock(&turn);
  first_call();  // waits until Go has started
  pthread_mutex_unlock(&turn);
  if (signal_stack.ss_flags & SS_DISABLE) sigaltstack(&signal_stack, NULL);  // Go's has only 32 KiB
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
}
