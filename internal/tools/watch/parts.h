// What the watcher's files share. They run in signal handlers, so they take no lock but that of the pages.
#pragma once

#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "../../guest/guest.h"
#include "watch.h"

#pragma GCC visibility push(hidden)

enum { PAGE = 4096 };

static inline uintptr_t page_of(uintptr_t address) { return address & -(uintptr_t)PAGE; }
static inline uintptr_t lower(uintptr_t a, uintptr_t b) { return a < b ? a : b; }
static inline uintptr_t higher(uintptr_t a, uintptr_t b) { return a > b ? a : b; }

static const ferry_threads several_threads = 1;

static inline void add_this_thread(ferry_threads *set) {
  *set = !*set || *set == pthread_self() ? pthread_self() : several_threads;
}

#define SIGNAL_BIT(signal) (1ULL << ((signal) - 1))
// To block one of these ends the process when it comes.
#define FERRY_FAULT_SIGNALS                                                                                   \
  (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | \
   SIGNAL_BIT(SIGSYS))

// syscalls.c

// True once every thread's system calls come to ferry_dispatch.
extern bool ferry_dispatches;
// Makes a system call that does not. It returns a negative number for an error, and leaves errno alone.
long ferry_syscall(long number, long a, long b, long c, long d, long e, long f);
void ferry_sigaction_return(void);
bool ferry_start_dispatch(void);
void ferry_dispatch(ucontext_t *);
// Reports whether a fault was the end of a call that has made a thread or a process.
bool ferry_finish_clone(ucontext_t *);

// memory.c. Memory is zeroed, or null if there is none.
void *ferry_map_pages(size_t size), *ferry_take_memory(size_t size);
void ferry_give_memory(void *block, size_t size);

// buffers.c: makes a system call with the memory that it uses held open.
long ferry_call_with_buffers(long number, const long *args, ucontext_t *);

// pages.c

// A side's place in the list of one page.
struct claim {
  struct claim *next;
  struct ferry_side *side;
};

struct page {
  struct claim *_Atomic claims;
  uint32_t closers, holds;  // it is closed while it has the first and none of the second
  uint32_t closers_to_reads;
  uint32_t openings;
  enum { OPEN, READ_ONLY, CLOSED } protection;
  bool was_closed;
  ferry_threads openers;  // those that have held it since it was closed

  // For heap.c: the sizes of the blocks that start here, and the last block that ran into the page.
  uint32_t *_Atomic sizes;
  uintptr_t covering;
};

// The first returns null if no page near the address has been needed, and the second if memory runs out.
struct page *ferry_find_page(uintptr_t address), *ferry_need_page(uintptr_t address);
// The lock is recursive, as its owner may touch a closed page or meet a signal. Returns whether the thread had it.
bool ferry_lock_pages(void);
void ferry_unlock_pages(void);
void ferry_reset_pages_in_child(void);
// Makes the page's protection follow its state, or opens it whatever that is.
void ferry_protect_page(uintptr_t address, bool is_open);
// Precondition for these three: the lock is held.
void ferry_admit_reads(struct ferry_side *, uintptr_t page);
void ferry_open_side(struct ferry_side *, uintptr_t begin, uintptr_t end);
void ferry_lose_side(struct ferry_side *);
// What an open page allows. It includes execution if the stacks do.
extern int ferry_open_protection;
// Opens every page for a while.
void ferry_suspend(void), ferry_resume(void);
bool ferry_is_too_fragmented(void);
// Stops watching memory that the program frees or remaps. Each mapping that is freed makes a sighting.
// Returns whether there was one.
bool ferry_lose_range(uintptr_t begin, uintptr_t end, bool is_freed);

static inline struct ferry_page_state *state_of(const struct ferry_side *side, uintptr_t address) {
  return &side->states[address / PAGE - side->begin / PAGE];
}

// access.c

struct access {
  uintptr_t begin, end;
  bool reads, writes;
  bool is_exact;    // it writes all of the range, and not only some part
  bool copies;      // it moves more than a small scalar, so padding may go along
  bool only_masks;  // it sets or clears bits, so what it reads is no input
};

struct access ferry_decode(uintptr_t address, const greg_t *registers);

// judge.c. Precondition: the lock is held, and the range lies within one page of the side.

// Returns whether an access is a mistake, and else records what it writes.
bool ferry_judge(struct ferry_side *, const struct access *, struct ferry_sighting *);
bool ferry_has_suspects(struct ferry_side *, uintptr_t page);
bool ferry_has_stale(const struct ferry_side *, uintptr_t page);
// Opens pages for good. What happens there goes unseen, so their bytes cease to be suspect.
void ferry_abandon(struct ferry_side *, uintptr_t begin, uintptr_t end);

// steps.c
extern _Atomic uint64_t ferry_faults;
// These two report whether the signal was the watcher's.
bool ferry_begin_step(uintptr_t address, ucontext_t *);
bool ferry_end_step(ucontext_t *);
// Judges what the system reads or writes for the program.
void ferry_judge_buffer(uintptr_t begin, uintptr_t end, bool is_written, ucontext_t *);

// sightings.c: adds the thread's stack, from the context on if there is one, and waits until Go has dealt with it.
// Returns whether Go has cured the fault.
bool ferry_report(struct ferry_sighting *, const ucontext_t *);
extern FERRY_THREAD_LOCAL bool ferry_is_reporting;
extern _Atomic int ferry_unreported;  // mistakes that other threads may already be acting on

// signals.c. These stand in for the system calls, so that the program sees only its own settings.
void ferry_take_over_signals(void);
long ferry_set_action(long signal, const void *action, void *old, long size);
long ferry_set_mask(const long *args, ucontext_t *);

// threads.c
long ferry_set_signal_stack(const stack_t *stack, stack_t *old, const ucontext_t *);
// Returns the calling thread's signal stack, which it is yet to be given.
stack_t ferry_prepare_thread(void);
void ferry_end_thread(void);
// Returns the top of the thread's stack if the address is in a frame of the program's, and else 0.
uintptr_t ferry_stack_above(uintptr_t address);
extern _Atomic int ferry_device_code_runs;

// heap.c
const void *ferry_heap_routine(const char *name);
struct ferry_storage ferry_block_at(uintptr_t address, bool may_be_freed);
void ferry_forget_block(uintptr_t address);
extern _Atomic bool ferry_delays_frees;
extern FERRY_THREAD_LOCAL bool ferry_is_reallocating;  // which copies a block, and is no use of it

// files.c
bool ferry_owns_code(uintptr_t address);
extern bool ferry_knows_heap;
extern _Atomic bool ferry_is_blinded;  // every page is open for good
extern struct range {
  uintptr_t begin, end;
} ferry_libc_code, ferry_memmove_code;
// Takes in the files that have been loaded since.
void ferry_rescan_files(void);
// Returns the end of the program's static data around an address, or 0.
uintptr_t ferry_statics_above(uintptr_t address);

#pragma GCC visibility pop
