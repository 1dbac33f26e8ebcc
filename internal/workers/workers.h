// The pool of threads.
//
// Whoever has work lays it out in parts, and does them itself unless a worker is quicker. Waking one
// costs more than a small kernel, so work that is expected to be brief is only watched: a thread looks
// at all of it every few milliseconds, and calls workers to what has turned out long or has stalled.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

#define FERRY_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

enum { FERRY_CACHE_LINE = 64 };

// Prints an error and aborts, for the few failures that arise in C.
_Noreturn void ferry_die(const char *format, ...) __attribute__((format(printf, 1, 2)));
// Dies because the system has refused a thread or memory, and names the limits that are set.
_Noreturn void ferry_die_of_limit(const char *refused, int error);
// Returns memory that starts on a cache line, or dies.
void *ferry_allocate(size_t size);
// ferry check makes this a page, so that ferry's threads keep off the pages that it watches.
extern size_t ferry_allocation_unit;

// The source location that ferry gives for its own calls of libomp.
extern struct ferry_location {
  int32_t reserved, flags, unused, length;
  const char *source;
} ferry_nowhere;

enum ferry_urgency {
  FERRY_WATCHED,   // workers leave it alone
  FERRY_SHARED,    // they take parts while a core is free
  FERRY_TOGETHER,  // its parts wait for one another, so each gets a thread
};

struct ferry_work;

struct ferry_work_kind {
  size_t size;  // of the struct that begins with a ferry_work
  // A worker claims a part, and runs it if there was one.
  bool (*claim)(struct ferry_work *, uintptr_t *part);
  void (*run)(struct ferry_work *, uintptr_t part);
  // Returns how many threads it may have beyond the cores, after so many milliseconds without progress.
  uint32_t (*when_stalled)(struct ferry_work *, uint32_t milliseconds);
  // If not null, is called by the owner as it ends.
  void (*at_thread_end)(struct ferry_work *);
};

// A place where one thread lays out its work. It is never freed, so workers may look at any time.
struct ferry_work {
  _Atomic uint32_t waiting;   // parts that nobody has claimed
  _Atomic uint32_t round;     // the owner changes it for each new piece of work
  _Atomic uint32_t progress;  // and this whenever the waiting parts have come nearer to their start
  _Atomic enum ferry_urgency urgency;
  const _Atomic uint64_t *_Atomic pulse;  // the owner's ferry_pulse

  // The rest is the pool's.
  const struct ferry_work_kind *kind;
  struct ferry_work *next, *next_of_owner;
  _Atomic bool has_owner;
  _Atomic int permits;  // for threads beyond the cores
  uint32_t seen_round, seen_progress, stalled_for, seen_pulse, pulseless_for;
};

// While a thread has one, workers take its work only if that stalls. A change of the count is progress too.
// ferry check sees a kernel's accesses exactly only if one thread makes them.
extern FERRY_THREAD_LOCAL const _Atomic uint64_t *ferry_pulse;

// Returns a place that is the calling thread's until it ends. It is zeroed, or as an earlier thread left it.
struct ferry_work *ferry_own_work(const struct ferry_work_kind *);

// Reports whether any thread has had one. The child of a fork can use the pool only if none has.
bool ferry_has_had_work(void);

// Adds one to a count that has a single writer, or that only has to change.
static inline void ferry_bump(_Atomic uint32_t *count) {
  atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1, memory_order_relaxed);
}

// One of these two must follow each rise of a work's waiting parts from zero.
void ferry_watch_work(void);
void ferry_offer_work(struct ferry_work *, enum ferry_urgency);

// A thread in long work counts against the cores, with the threads that it borrows. The first returns what to pass to
// the second.
int ferry_occupy_cores(int borrowed);
void ferry_vacate_cores(int occupied);
// Reports whether no thread has long work.
bool ferry_is_idle(void);
// Reports whether more threads have work than there are cores.
bool ferry_is_crowded(void);

// Returns how many threads of the host's libomp are at the caller's disposal.
int ferry_threads_to_borrow(void);
// Calls own_share while those threads take parts of the work.
void ferry_borrow_threads(struct ferry_work *, void (*own_share)(void *), void *argument);
// By these it is told who libomp's threads are.
void ferry_note_programs_thread(void);
void ferry_note_worker_in_libomp(void);
void ferry_note_workers_end(void);

// Ends the workers that have nothing to do. New ones start when they are needed.
void ferry_dismiss_workers(void);

// The cores that the process may use, as they are at the first call.
int ferry_core_count(void);
// Lets the calling thread use them all, if they are known.
void ferry_unbind_thread(void);

enum ferry_wait_policy { FERRY_WAITS_BRIEFLY, FERRY_WAITS_PASSIVELY, FERRY_WAITS_ACTIVELY };
extern _Atomic enum ferry_wait_policy ferry_wait_policy;

// The stack of a new worker is as large as that of libomp's threads, or as the largest that has been asked for.
size_t ferry_stack_size(void);
void ferry_ask_for_stack(size_t size);
// Calls a function on this thread, with as much stack as a worker has.
void ferry_call_with_workers_stack(void (*function)(const void *), const void *argument);

// Starts a thread that may use all those cores, and takes only the signals that its own faults raise.
int ferry_start_thread(pthread_t *, const pthread_attr_t *, void *(*body)(void *), void *argument);

#pragma GCC visibility pop
