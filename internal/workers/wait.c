#include "wait.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

_Atomic enum ferry_wait_policy ferry_wait_policy;

void ferry_sleep_on(_Atomic uint32_t *word, uint32_t value, long microseconds) {
  int programs_error = errno;
  struct timespec limit = {microseconds / 1000000, microseconds % 1000000 * 1000};
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, microseconds ? &limit : NULL);
  errno = programs_error;
}

void ferry_wake_all(_Atomic uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX); }

enum {
  // A wake-up takes up to 50 µs, which is little of a longer wait. Others do the work meanwhile.
  IDLE_SPIN = 1000 * FERRY_MICROSECOND,
  // A kernel stands still until this thread wakes. On a busy hypervisor that takes milliseconds, and so do the stalls
  // of the thread that it waits for. With the spin above, TeaLeaf lost a quarter of its speed there.
  JOINING_SPIN = 20000 * FERRY_MICROSECOND,
  // For a thread whose core another could use.
  SHORT_SPIN = 20 * FERRY_MICROSECOND,
  TURNS_PER_YIELD = 64,
};

static bool spin(uint64_t since, uint32_t turn, uint64_t usual) {
  __builtin_ia32_pause();
  if (turn % TURNS_PER_YIELD != TURNS_PER_YIELD - 1) return true;
  bool is_short = ferry_wait_policy == FERRY_WAITS_PASSIVELY || ferry_is_crowded();
  uint64_t limit = is_short ? SHORT_SPIN : ferry_wait_policy == FERRY_WAITS_ACTIVELY ? UINT64_MAX : usual;
  if (ferry_now() - since > limit) return false;
  sched_yield();  // the program's own threads are not counted, and may want this core
  return true;
}

bool ferry_spin(uint64_t since, uint32_t turn) { return spin(since, turn, IDLE_SPIN); }

// The caller looks at its condition between the reading of the rings and the sleep, so it misses none.
void ferry_linger(struct ferry_bell *bell, struct ferry_waiter *waiter) {
  if (waiter->may_sleep) {
    ferry_sleep_on(&bell->rings, waiter->rings, 0);
  } else {
    if (!waiter->since) waiter->since = ferry_now();
    if (spin(waiter->since, waiter->turns++, JOINING_SPIN)) return;
    waiter->may_sleep = true;
    bell->sleepers++;
  }
  waiter->rings = bell->rings;
}
