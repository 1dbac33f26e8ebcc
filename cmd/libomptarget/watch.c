// go:build linux && amd64

// Sees which words a kernel reads. A page that holds a suspect word is protected. An access
// faults, is looked at, and runs as a single step, after which the page is protected again.
#include "watch.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE = 4096, WORD = 4, WORDS = PAGE / WORD, WIDEST = 64, MAX_WATCHES = 4096 };
enum { SUSPECT = 1, CLEARED = 2 };  // as in package check
enum { IS_WRITE = 2, TRAP_FLAG = 0x100 };

struct ferry_watch {
  atomic_bool taken;
  atomic_int users;  // handlers that may be looking at it
  _Atomic uintptr_t begin, end, first_read;
  atomic_long accesses;
  uint8_t *marks;
  uint32_t *before;
  _Atomic(void *) stepper;  // the one thread that is followed
};

static struct ferry_watch watches[MAX_WATCHES];
static atomic_int watch_limit;
static atomic_long stops;

static _Thread_local struct {
  struct ferry_watch *watch;  // of the step under way
  uintptr_t page, retried;
  long retried_at;
} thread __attribute__((tls_model("initial-exec")));

extern char __ehdr_start[] __attribute__((visibility("hidden"))), _DYNAMIC[] __attribute__((visibility("hidden")));

static void protect(uintptr_t begin, size_t size, bool on) {
  mprotect((void *)begin, size, on ? PROT_NONE : PROT_READ | PROT_WRITE);
}

struct ferry_watch *ferry_watch(uintptr_t pages, const uint8_t *marks, size_t count, long accesses) {
  int i = 0;
  while (i < MAX_WATCHES && (watches[i].taken || atomic_exchange(&watches[i].taken, true))) i++;
  if (i == MAX_WATCHES) return NULL;
  struct ferry_watch *w = &watches[i];
  w->before = malloc(count * (WORD + 1));
  if (!w->before) {
    w->taken = false;
    return NULL;
  }
  memcpy(w->before, (const void *)pages, count * WORD);
  w->marks = memcpy(w->before + count, marks, count);
  if (i >= watch_limit) watch_limit = i + 1;  // the checker starts one watch at a time
  w->accesses = accesses;
  w->first_read = 0;
  w->stepper = NULL;
  w->begin = pages;
  w->end = pages + count * WORD;
  for (size_t word = 0, run = 0; word <= count; word += WORDS) {
    if (word < count && memchr(marks + word, SUSPECT, WORDS)) continue;
    if (run < word) protect(pages + run * WORD, (word - run) * WORD, true);
    run = word + WORDS;
  }
  return w;
}

uintptr_t ferry_stop_watch(struct ferry_watch *w, uint8_t *marks) {
  uintptr_t begin = w->begin, size = w->end - begin, first_read;
  w->accesses = 0;  // no step starts from here on
  while (w->users) sched_yield();
  protect(begin, size, false);
  stops++;
  w->end = 0;
  while (w->users) sched_yield();
  memcpy(marks, w->marks, size / WORD);
  free(w->before);
  first_read = w->first_read;
  w->taken = false;
  return first_read;
}

// Reports whether an instruction surely reads eight bytes or more.
static bool reads_wide(const uint8_t *code) {
  uint8_t prefix = 0;
  while (*code == 0x66 || *code == 0xf2 || *code == 0xf3 || *code == 0xf0) prefix = *code++;
  if (*code == 0xc5 || *code == 0xc4) return (code[*code == 0xc5 ? 1 : 2] & 3) == 3;  // VEX, for a double
  bool quad = (*code & 0xf8) == 0x48;
  if ((*code & 0xf0) == 0x40) code++;
  if (*code != 0x0f) return quad && *code != 0x63;
  if (prefix == 0xf2) return code[1] != 0x2a || quad;
  bool whole_register = code[1] == 0x10 || code[1] == 0x28 || (code[1] >= 0x58 && code[1] <= 0x5f);
  return code[1] == 0x6f || (prefix == 0xf3 ? code[1] == 0x7e : whole_register);
}

static void clear(uint8_t *marks, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (marks[i] == SUSPECT) marks[i] = CLEARED;
}

// Returns whether the page is to be watched further.
static bool look_at(struct ferry_watch *w, uintptr_t address, const greg_t *registers) {
  size_t word = (address - w->begin) / WORD, rest = (w->end - w->begin) / WORD - word;
  uintptr_t code = registers[REG_RIP], none = 0;
  if (code >= (uintptr_t)__ehdr_start && code < (uintptr_t)_DYNAMIC) return false;  // another thread's transfer
  if (registers[REG_ERR] & IS_WRITE) {
    clear(w->marks + word, rest < WIDEST / WORD ? rest : WIDEST / WORD);
    return true;
  }
  if (w->marks[word] != SUSPECT && rest > 1 && reads_wide((const uint8_t *)code)) word++;
  // Another thread may have written the word while the page was open for a step.
  protect(address & -PAGE, PAGE, false);
  bool on_page = (w->begin + word * WORD) / PAGE == address / PAGE;
  if (on_page && w->marks[word] == SUSPECT && ((const uint32_t *)w->begin)[word] == w->before[word])
    atomic_compare_exchange_strong(&w->first_read, &none, w->begin + word * WORD);
  return !w->first_read;
}

bool ferry_watched_fault(uintptr_t address, void *context) {
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  uintptr_t page = address & -PAGE;
  for (struct ferry_watch *w = watches; w < watches + watch_limit; w++) {
    w->users++;
    if (address < w->end && address >= w->begin) {
      void *none = NULL;
      bool ours = w->stepper == &thread || atomic_compare_exchange_strong(&w->stepper, &none, &thread);
      bool steps = look_at(w, address, registers) && ours && w->accesses-- > 0 && !thread.watch;
      if (!steps) clear(w->marks + (page - w->begin) / WORD, WORDS);
      protect(page, PAGE, false);
      if (steps) {
        thread.watch = w;
        thread.page = page;
        registers[REG_EFL] |= TRAP_FLAG;
      } else {
        w->users--;
      }
      return true;
    }
    w->users--;
  }
  // The fault may be older than the end of its watch.
  bool retries = thread.retried != address || thread.retried_at != stops;
  thread.retried = address;
  thread.retried_at = stops;
  return retries && stops > 0;
}

bool ferry_watched_step(void *context) {
  struct ferry_watch *w = thread.watch;
  if (!w) return false;
  ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
  if (memchr(w->marks + (thread.page - w->begin) / WORD, SUSPECT, WORDS)) protect(thread.page, PAGE, true);
  thread.watch = NULL;
  w->users--;
  return true;
}
