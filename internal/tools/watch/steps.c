// go:build linux && amd64

// An access to a closed page faults, is judged, and runs as a single step, after which the page closes again.
#include <time.h>

#include "parts.h"

enum { TRAP_FLAG = 0x100, RED_ZONE = 128 };
enum { MOST_PAGES = 24 };  // a gather may need 16

_Atomic uint64_t ferry_faults;
static _Atomic uint64_t fault_time, fault_work, fault_limit, abandoned[FERRY_POINTEE + 1];

uint64_t ferry_count_faults(void) { return ferry_faults; }
uint64_t ferry_time_faults(void) { return fault_time; }
uint64_t ferry_time_work_of_faults(void) { return fault_work; }
void ferry_limit_faults(uint64_t limit) { fault_limit = limit; }
uint64_t ferry_count_abandoned(enum ferry_role role) { return abandoned[role]; }

// One instruction that is being run with its pages open.
struct step {
  unsigned count;
  uintptr_t pages[MOST_PAGES];
  uint64_t mask, began, work_before;
};

static FERRY_THREAD_LOCAL struct {
  struct step usual, within_lock;  // the second may come while the handler prepares the first
  bool has_stepped;
  uintptr_t retried;
  uint32_t retried_at;
} thread;

static uint64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000UL + now.tv_nsec;
}

// Returns the nanoseconds for which the thread has had a core. libc would make a call that is dispatched.
static uint64_t work_so_far(void) {
  struct timespec work = {0};
  ferry_syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, (long)&work, 0, 0, 0, 0);
  return work.tv_sec * 1000000000UL + work.tv_nsec;
}

static uint64_t *mask_of(ucontext_t *context) { return (uint64_t *)&context->uc_sigmask; }

bool ferry_end_step(ucontext_t *context) {
  struct step *step = thread.within_lock.count ? &thread.within_lock : &thread.usual;
  context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
  if (step->count) *mask_of(context) = step->mask;
  for (unsigned i = 0; i < step->count && i < MOST_PAGES; i++)
    if (step == &thread.within_lock)
      ferry_protect_page(step->pages[i], false);
    else
      ferry_release(step->pages[i], step->pages[i] + PAGE);
  if (step->began) {
    fault_work += work_so_far() - step->work_before;
    fault_time += nanoseconds() - step->began;
  }
  step->count = 0, step->began = 0;
  return thread.has_stepped;  // a step over pushf leaves the flag for a later popf
}

// No handler of the program's may run during the step, as it could start another.
static void add_page(struct step *step, uintptr_t page, ucontext_t *context) {
  if (!step->count) step->mask = *mask_of(context), *mask_of(context) |= ~FERRY_FAULT_SIGNALS;
  step->pages[step->count++] = page, thread.has_stepped = true;
  context->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

// A second fault on a page that is open for the step is the program's own.
static bool can_take(const struct step *step, uintptr_t page) {
  for (unsigned i = 0; i < step->count && i < MOST_PAGES; i++)
    if (step->pages[i] == page) return false;
  return step->count < MOST_PAGES;
}

// Whose instruction it is.
struct reader {
  uintptr_t code, stack;
  bool is_judged;
};

static struct reader reader_of(struct access *access, const greg_t *registers) {
  struct reader reader = {registers[REG_RIP], registers[REG_RSP], !ferry_is_reporting && !ferry_is_reallocating};
  if (reader.code - ferry_memmove_code.begin < ferry_memmove_code.end - ferry_memmove_code.begin) {
    bool is_held = ferry_hold(reader.stack, reader.stack + 8);
    reader.code = *(uintptr_t *)reader.stack;  // it has no frame, so this is its caller
    if (is_held) ferry_release(reader.stack, reader.stack + 8);
    access->copies = true;
  } else if (reader.code - ferry_libc_code.begin < ferry_libc_code.end - ferry_libc_code.begin) {
    // Its string routines read whole vectors beyond a string's ends.
    bool is_argument = access->begin == (uintptr_t)registers[REG_RDI] || access->begin == (uintptr_t)registers[REG_RSI];
    if (!access->writes && access->end - access->begin > 8)
      reader.is_judged &= is_argument, access->end = access->begin + 1;
  }
  reader.is_judged &= !ferry_owns_code(reader.code);
  return reader;
}

static bool is_in_ended_frame(const struct ferry_side *side, const struct access *access, uintptr_t stack) {
  enum { NEAR = 64 << 10 };
  bool is_pushed_over = access->writes && access->end == stack && access->begin < side->end && stack > side->begin;
  return side->role == FERRY_HOST_SIDE && (is_pushed_over || stack - RED_ZONE - side->end < NEAR);
}

// While one thread has a page open, for whatever lies there, others pass unseen. If one of those has written the value
// that a byte had, a later read would seem a mistake. That is taken to be so if it has been seen to write to the side.
static bool may_have_missed_a_write(const struct page *page, struct ferry_side *side, const struct access *access) {
  if (side->role == FERRY_POINTEE || access->begin >= side->end || access->end <= side->begin) return false;
  if (access->writes) add_this_thread(&side->writers);
  bool has_raced =
      page->openers && side->writers && (page->openers != side->writers || side->writers == several_threads);
  return has_raced && (side->role == FERRY_HOST_SIDE || ferry_has_stale(side, page_of(access->begin)));
}

static void give_up(struct ferry_side *side, uintptr_t begin, uintptr_t end) {
  abandoned[side->role]++;
  ferry_abandon(side, begin, end);
}

// Stale bytes stay suspect for a later kernel as long as every write is seen.
static void stop_reads(struct ferry_side *side, uintptr_t begin, uintptr_t end) {
  uintptr_t run = page_of(begin);
  for (uintptr_t page = run; page < end; page += PAGE) {
    if (!state_of(side, page)->is_closed || !ferry_has_stale(side, page) || ferry_is_too_fragmented()) continue;
    ferry_abandon(side, run, page);
    ferry_admit_reads(side, page);
    run = page + PAGE;
  }
  give_up(side, run, higher(run, end));
}

static void spend(struct ferry_side *side, uintptr_t page, bool writes) {
  bool is_fragmented = ferry_is_too_fragmented(), has_suspects = ferry_has_suspects(side, page);
  if (is_fragmented) {
    give_up(side, side->begin, side->end);
  } else if (!has_suspects) {
    ferry_open_side(side, page, page + PAGE);
  } else if (state_of(side, page)->admits_reads) {
    if (writes && side->writes-- <= 0) give_up(side, page, page + PAGE);
  } else if (side->steps-- <= 0 || ferry_faults >= fault_limit) {
    bool goes_on = side->touches-- > 0;
    stop_reads(side, goes_on ? page : side->begin, goes_on ? page + PAGE : side->end);
  }
}

static bool judge_for_all(struct page *page, const struct access *access, struct reader reader,
                          struct ferry_sighting *s) {
  uintptr_t address = page_of(access->begin);
  for (struct claim *claim = page->claims, *next; claim; claim = next) {
    struct ferry_side *side = claim->side;
    const struct ferry_watch *w = side->watch;
    bool is_judged =
        reader.is_judged && (side->role != FERRY_POINTEE || reader.code - w->code_begin < w->code_end - w->code_begin);
    next = claim->next;
    if (!state_of(side, address)->is_closed) continue;
    if (is_in_ended_frame(side, access, reader.stack)) {
      ferry_lose_side(side);
    } else if (is_judged && may_have_missed_a_write(page, side, access)) {
      give_up(side, address, address + PAGE);
    } else if (is_judged && ferry_judge(side, access, s)) {
      return true;
    } else {
      spend(side, address, access->writes);
    }
  }
  return false;
}

// One sighting is enough of a side, whose pages then open. A report must follow.
static void abandon_sighted(const struct page *page, const struct ferry_sighting *sighting) {
  ferry_unreported++;
  for (const struct claim *claim = page->claims; claim; claim = claim->next)
    if (claim->side->watch->id == sighting->watch) ferry_abandon(claim->side, claim->side->begin, claim->side->end);
}

// A mistake in a loop is sighted again and again, so that counts against the budget too.
static void report(struct ferry_sighting *sighting, const ucontext_t *context) {
  enum { LONGEST = 1000000 };  // the first of each takes longer, and a debugger much longer
  uint64_t began = nanoseconds();
  ferry_report(sighting, context);
  ferry_unreported--;
  uint64_t waited = lower(nanoseconds() - began, LONGEST);
  fault_time += waited;
  fault_work += waited;  // Go has done it
}

// The page has opened since the fault, unless the same fault comes again.
static bool is_worth_retrying(uintptr_t address, const struct page *page) {
  bool is_new = thread.retried != address || thread.retried_at != page->openings;
  thread.retried = address, thread.retried_at = page->openings;
  return is_new;
}

// Precondition: the lock is held. Returns whether the access is a mistake.
static bool judge_and_step(struct page *page, uintptr_t address, ucontext_t *context, struct ferry_sighting *sighting) {
  const greg_t *registers = context->uc_mcontext.gregs;
  struct access access = ferry_decode(address, registers);
  ferry_faults++;
  if (!thread.usual.began) thread.usual.began = nanoseconds(), thread.usual.work_before = work_so_far();
  ferry_hold(address, address + 1);
  add_page(&thread.usual, page_of(address), context);
  struct reader reader = reader_of(&access, registers);
  bool is_mistake = judge_for_all(page, &access, reader, sighting);
  if (is_mistake) abandon_sighted(page, sighting);
  if (is_mistake || (!page->closers && thread.usual.count == 1)) ferry_end_step(context);
  return is_mistake;
}

bool ferry_begin_step(uintptr_t address, ucontext_t *context) {
  struct page *page = ferry_find_page(address);
  if (!page || !page->was_closed) return false;
  struct ferry_sighting sighting;
  bool is_within_lock = ferry_lock_pages(), is_mistake = false;
  bool is_ours = can_take(is_within_lock ? &thread.within_lock : &thread.usual, page_of(address));
  if (is_ours && is_within_lock) {  // the lists may be in the middle of a change
    ferry_protect_page(address, true);
    add_page(&thread.within_lock, page_of(address), context);
  } else if (is_ours && page->protection == OPEN) {
    is_ours = is_worth_retrying(address, page);
  } else if (is_ours) {
    is_mistake = judge_and_step(page, address, context, &sighting);
  }
  ferry_unlock_pages();
  if (is_mistake) report(&sighting, context);
  return is_ours;
}

static bool judge_part_of_buffer(const struct page *page, const struct access *access, struct ferry_sighting *s) {
  uintptr_t address = page_of(access->begin);
  for (const struct claim *claim = page->claims; claim; claim = claim->next) {
    struct ferry_side *side = claim->side;
    if (side->role == FERRY_POINTEE || !state_of(side, address)->is_closed) continue;
    if (may_have_missed_a_write(page, side, access))
      give_up(side, address, address + PAGE);
    else if (ferry_judge(side, access, s))
      return true;
  }
  return false;
}

void ferry_judge_buffer(uintptr_t begin, uintptr_t end, bool is_written, ucontext_t *context) {
  if (ferry_is_reporting) return;
  for (; begin < end; begin = page_of(begin) + PAGE) {
    struct page *page = ferry_find_page(begin);
    if (!page || !page->closers) continue;
    struct access access = {
        begin,         lower(end, page_of(begin) + PAGE), .reads = !is_written, .writes = is_written, .is_exact = true,
        .copies = true};
    struct ferry_sighting sighting;
    bool is_mistake = !ferry_lock_pages() && judge_part_of_buffer(page, &access, &sighting);
    if (is_mistake) abandon_sighted(page, &sighting);
    ferry_unlock_pages();
    if (is_mistake) report(&sighting, context);
  }
}
