// How threads wait for one another: they spin for a while, and then sleep.
#pragma once

#include "workers.h"

#pragma GCC visibility push(hidden)

// Time is read from the processor's counter. Its rate is only roughly known, and no use needs more.
enum { FERRY_MICROSECOND = 2500 };
static inline uint64_t ferry_now(void) { return __builtin_ia32_rdtsc(); }

// Sleeps while a word has the given value, for at most so many microseconds unless that is 0.
void ferry_sleep_on(_Atomic uint32_t *word, uint32_t value, long microseconds);
void ferry_wake_all(_Atomic uint32_t *word);

// Spins for a moment. Returns false, and does not, once an idle thread has spun long enough since the given time.
bool ferry_spin(uint64_t since, uint32_t turn);

// Whoever changes what others may be waiting for rings the bell afterwards. A zeroed one is ready.
struct ferry_bell {
  _Atomic uint32_t rings, sleepers;
};

static inline void ferry_ring(struct ferry_bell *bell) {
  if (bell->sleepers) {
    bell->rings++;
    ferry_wake_all(&bell->rings);
  }
}

struct ferry_waiter {
  uint64_t since;
  uint32_t turns, rings;
  bool may_sleep;
};

void ferry_linger(struct ferry_bell *, struct ferry_waiter *);

#define FERRY_AWAIT(BELL, CONDITION)                  \
  do {                                                \
    struct ferry_waiter waiter = {0};                 \
    while (!(CONDITION)) ferry_linger(BELL, &waiter); \
    if (waiter.may_sleep) (BELL)->sleepers--;         \
  } while (0)

// A zeroed lock is free. It fits the 32 bytes that compilers give a critical section.
struct ferry_lock {
  _Atomic bool is_held;
  struct ferry_bell bell;
};

static inline void ferry_lock(struct ferry_lock *lock) {
  FERRY_AWAIT(&lock->bell, !lock->is_held && !atomic_exchange(&lock->is_held, true));
}

static inline void ferry_unlock(struct ferry_lock *lock) {
  lock->is_held = false;
  ferry_ring(&lock->bell);
}

#pragma GCC visibility pop
