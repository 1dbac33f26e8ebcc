// go:build linux && amd64

// Takes what a thread has seen to Go. A handler cannot enter Go, so it wakes a goroutine and waits.
#include <errno.h>
#include <execinfo.h>
#include <semaphore.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "parts.h"

// The goroutine may need a lock that the waiting thread has.
static int patience_seconds = 5;

static sem_t vacant, posted, handled;
static struct ferry_sighting mailbox;
static _Atomic bool has_reporter;
static _Atomic bool was_cured;
static int unanswered;  // 1 while Go has the mailbox, also after its thread has given up

FERRY_THREAD_LOCAL bool ferry_is_reporting;
_Atomic int ferry_unreported;

void ferry_start_sightings(void) {
  enum { YEAR = 365 * 24 * 3600 };
  const char *debugger = ferry_getenv("_FERRY_DEBUGGER");
  if (debugger && *debugger) patience_seconds = YEAR;
  sem_init(&vacant, 0, 1), sem_init(&posted, 0, 0), sem_init(&handled, 0, 0);
  has_reporter = true;
}

static bool await(sem_t *semaphore) {
  struct timespec limit;
  clock_gettime(CLOCK_REALTIME, &limit);
  limit.tv_sec += patience_seconds;
  while (sem_timedwait(semaphore, &limit))
    if (errno != EINTR) return false;
  return true;
}

static void add_stack(struct ferry_sighting *sighting, const ucontext_t *context) {
  void **returns = sighting->returns;
  int depth = backtrace(returns, FERRY_SIGHTED_FRAMES), first = 0;
  if (context) {
    char *code = (char *)context->uc_mcontext.gregs[REG_RIP];
    while (first < depth && returns[first] != code) first++;
    if (first == depth) first = 0, depth = 1;
    returns[first] = code + 1;  // as a return address would be
  }
  sighting->depth = depth - first;
  memmove(returns, returns + first, sighting->depth * sizeof *returns);
}

bool ferry_report(struct ferry_sighting *sighting, const ucontext_t *context) {
  if (!has_reporter || ferry_forked) return false;
  bool is_cured = false;
  int saved = errno;
  bool was_reporting = ferry_is_reporting;  // if so, the unwinder has faulted on a damaged stack
  ferry_is_reporting = true;
  sighting->thread = (int)ferry_syscall(SYS_gettid, 0, 0, 0, 0, 0, 0), sighting->depth = 0;
  if (ferry_is_watching && !was_reporting && sighting->kind < FERRY_IS_KILLED) add_stack(sighting, context);
  if (await(&vacant)) {
    while (unanswered && await(&handled)) unanswered--;
    if (!unanswered) {
      mailbox = *sighting, unanswered++;
      sem_post(&posted);
      if (await(&handled)) unanswered--, is_cured = was_cured;
    }
    sem_post(&vacant);
  }
  ferry_is_reporting = was_reporting, errno = saved;
  return is_cured;
}

void ferry_await_reports(void) {
  for (time_t began = time(NULL); ferry_unreported && time(NULL) - began < patience_seconds;) usleep(100);
}

static FERRY_THREAD_LOCAL bool is_reporter;

int ferry_thread_at_fault(void) { return is_reporter ? mailbox.thread : gettid(); }

const struct ferry_sighting *ferry_await_sighting(void) {
  is_reporter = true;
  while (sem_wait(&posted)) continue;
  return &mailbox;
}

void ferry_end_sighting(bool is_cured) {
  was_cured = is_cured;
  sem_post(&handled);
}
