// go:build linux && amd64

// The state of every page that is watched. Several sides may share a page, with one another and with other data.
#include <errno.h>
#include <sys/mman.h>

#include "parts.h"

enum { ADDRESS_BITS = 47, CHUNK_BITS = 28, CHUNK_PAGES = (1 << CHUNK_BITS) / PAGE };
// Each border between protections takes one of the 65,530 regions that Linux allows a process.
enum { MAX_BORDERS = 12000 };

typedef struct page *_Atomic chunk;
static chunk *_Atomic chunks;

static const void *_Atomic owner;
static FERRY_THREAD_LOCAL int depth;

// The lock guards these.
static struct ferry_side *sides;
static int suspensions, borders;

int ferry_open_protection = PROT_READ | PROT_WRITE;

bool ferry_lock_pages(void) {
  if (owner == &depth) return ++depth;
  for (const void *none = NULL; !atomic_compare_exchange_weak(&owner, &none, &depth); none = NULL)
    ferry_syscall(SYS_sched_yield, 0, 0, 0, 0, 0, 0);
  return false;
}

void ferry_unlock_pages(void) {
  if (depth)
    depth--;
  else
    atomic_store_explicit(&owner, NULL, memory_order_release);
}

// The parent has suspended the watch for the fork. A child with sides has no Go, so that lasts.
void ferry_reset_pages_in_child(void) {
  depth = 0, owner = NULL;
  if (!sides) suspensions = 0;
}

struct page *ferry_find_page(uintptr_t address) {
  struct page *pages = chunks && !(address >> ADDRESS_BITS) ? chunks[address >> CHUNK_BITS] : NULL;
  return pages ? &pages[address / PAGE % CHUNK_PAGES] : NULL;
}

struct page *ferry_need_page(uintptr_t address) {
  struct page *page = ferry_find_page(address);
  if (page || address >> ADDRESS_BITS) return page;
  ferry_lock_pages();
  if (!chunks) chunks = ferry_map_pages(sizeof(chunk) << (ADDRESS_BITS - CHUNK_BITS));
  if (chunks && !chunks[address >> CHUNK_BITS])
    chunks[address >> CHUNK_BITS] = ferry_map_pages(sizeof *page * CHUNK_PAGES);
  ferry_unlock_pages();
  return ferry_find_page(address);
}

static void protect(uintptr_t begin, uintptr_t end, int protection) {
  int allowed = protection == OPEN ? ferry_open_protection : protection == READ_ONLY ? PROT_READ : PROT_NONE;
  ferry_syscall(SYS_mprotect, (long)begin, (long)(end - begin), allowed, 0, 0, 0);
}

static int protection_at(uintptr_t address) {
  const struct page *page = ferry_find_page(address);
  return page ? page->protection : OPEN;
}

void ferry_protect_page(uintptr_t address, bool is_open) {
  protect(page_of(address), page_of(address) + PAGE, is_open ? OPEN : protection_at(address));
}

static void change(struct page *page, uintptr_t address, int protection) {
  int before = protection_at(address - PAGE), after = protection_at(address + PAGE), old = page->protection;
  borders += (protection != before) + (protection != after) - (old != before) - (old != after);
  page->protection = protection, page->was_closed = true;
  page->openings += protection < old;
  for (const struct claim *claim = page->claims; claim && protection == OPEN; claim = claim->next)
    state_of(claim->side, address)->was_touched = true;
}

// Gives a range the protection that its pages should have, with one call for each run.
static void settle(uintptr_t begin, uintptr_t end) {
  uintptr_t run = 0, at = page_of(begin);
  int of_run = OPEN;
  for (; at < end; at += PAGE) {
    struct page *page = ferry_find_page(at);
    int wanted = !page->closers || page->holds || suspensions ? OPEN : page->closers_to_reads ? CLOSED : READ_ONLY;
    bool changes = (int)page->protection != wanted;
    if (run && (!changes || wanted != of_run)) protect(run, at, of_run), run = 0;
    if (!changes) continue;
    if (!run) run = at, of_run = wanted;
    change(page, at, wanted);
  }
  if (run) protect(run, at, of_run);
}

static bool has_pages(uintptr_t begin, uintptr_t end, struct page *(*find)(uintptr_t)) {
  for (uintptr_t at = begin; at < end; at = (at | ((1 << CHUNK_BITS) - 1)) + 1)
    if (!find(at)) return false;
  return begin < end;
}

static void count_holds(uintptr_t begin, uintptr_t end, int added) {
  ferry_lock_pages();
  for (uintptr_t at = page_of(begin); at < end; at += PAGE) {
    struct page *page = ferry_find_page(at);
    page->holds += added;
    if (added < 0 && page->closers) add_this_thread(&page->openers);
  }
  settle(begin, end);
  ferry_unlock_pages();
}

bool ferry_hold(uintptr_t begin, uintptr_t end) {
  if (!has_pages(begin, end, ferry_find_page)) return false;
  count_holds(begin, end, 1);
  return true;
}

void ferry_release(uintptr_t begin, uintptr_t end) { count_holds(begin, end, -1); }

static void count_suspensions(int added) {
  ferry_lock_pages();
  bool was_suspended = suspensions;
  suspensions += added;
  if (was_suspended != (suspensions > 0))
    for (const struct ferry_side *side = sides; side; side = side->next) settle(side->begin, side->end);
  ferry_unlock_pages();
}

void ferry_suspend(void) { count_suspensions(1); }
void ferry_resume(void) { count_suspensions(-1); }

bool ferry_is_too_fragmented(void) { return borders > MAX_BORDERS; }

static size_t count_pages(const struct ferry_side *side) { return (side->end - 1) / PAGE - side->begin / PAGE + 1; }
static size_t size_of_claims(const struct ferry_side *side) {
  return count_pages(side) * (sizeof *side->claims + sizeof *side->states);
}

bool ferry_attach_side(struct ferry_watch *watch, struct ferry_side *side, enum ferry_role role) {
  if (!has_pages(side->begin, side->end, ferry_need_page)) return false;
  size_t count = count_pages(side);
  struct claim *claims = ferry_take_memory(size_of_claims(side));
  if (!claims) return false;
  ferry_lock_pages();
  side->watch = watch, side->role = role, side->claims = claims,
  side->states = (struct ferry_page_state *)(claims + count);
  side->is_lost = false;
  for (size_t i = 0; i < count; i++) {
    struct page *page = ferry_find_page(side->begin + i * PAGE);
    claims[i] = (struct claim){page->claims, side};
    page->claims = &claims[i];
  }
  side->previous = NULL, side->next = sides;
  if (sides) sides->previous = side;
  sides = side;
  ferry_unlock_pages();
  return true;
}

// Reports whether the thread may write to a page. One that it may not would open with the wrong protection.
static bool is_writable(uintptr_t address) {
  enum { POPULATE_FOR_WRITING = 23 };
  return protection_at(address) != OPEN ||
         ferry_syscall(SYS_madvise, (long)page_of(address), PAGE, POPULATE_FOR_WRITING, 0, 0, 0) == 0;
}

bool ferry_close_side(struct ferry_side *side, uintptr_t begin, uintptr_t end) {
  ferry_lock_pages();
  bool is_own = side->role == FERRY_DEVICE_SIDE && side->watch->is_own_memory;
  bool can = !side->is_lost && !ferry_is_too_fragmented() && (is_own || (is_writable(begin) && is_writable(end - 1)));
  for (uintptr_t at = page_of(begin); can && at < end; at += PAGE) {
    struct page *page = ferry_find_page(at);
    if (state_of(side, at)->is_closed) continue;
    *state_of(side, at) = (struct ferry_page_state){.is_closed = true, .was_touched = true};
    page->closers_to_reads++, side->writers = 0;
    if (!page->closers++) page->openers = 0;
  }
  if (can) settle(begin, end);
  ferry_unlock_pages();
  return can;
}

void ferry_open_side(struct ferry_side *side, uintptr_t begin, uintptr_t end) {
  for (uintptr_t at = page_of(begin); at < end; at += PAGE) {
    struct page *page = ferry_find_page(at);
    if (state_of(side, at)->is_closed) page->closers--, page->closers_to_reads -= !state_of(side, at)->admits_reads;
    *state_of(side, at) = (struct ferry_page_state){.was_touched = true};
  }
  settle(begin, end);
}

void ferry_admit_reads(struct ferry_side *side, uintptr_t page) {
  ferry_find_page(page)->closers_to_reads -= !state_of(side, page)->admits_reads;
  state_of(side, page)->admits_reads = true;
  settle(page, page + PAGE);
}

void ferry_clear_side(struct ferry_side *side, uintptr_t begin, uintptr_t end) {
  ferry_lock_pages();
  ferry_open_side(side, begin, end);
  ferry_unlock_pages();
}

void ferry_drop_watch(struct ferry_watch *watch, uintptr_t copy) {
  ferry_lock_pages();
  watch->data = copy, watch->is_dropped = true;
  ferry_unlock_pages();
}

void ferry_lose_side(struct ferry_side *side) {
  if (side->is_lost) return;
  side->is_lost = true;
  ferry_open_side(side, side->begin, side->end);
  struct claim *claim = side->claims;
  for (uintptr_t at = page_of(side->begin); at < side->end; at += PAGE, claim++) {
    struct page *page = ferry_find_page(at);
    struct claim *before = page->claims;
    if (before == claim) page->claims = claim->next;
    while (before != claim && before->next != claim) before = before->next;
    if (before != claim) before->next = claim->next;
  }
  *(side->previous ? &side->previous->next : &sides) = side->next;
  if (side->next) side->next->previous = side->previous;
}

void ferry_detach_side(struct ferry_side *side) {
  if (!side->claims) return;
  ferry_lock_pages();
  ferry_lose_side(side);
  ferry_unlock_pages();
  ferry_give_memory(side->claims, size_of_claims(side));
  side->claims = NULL, side->states = NULL;
}

struct ferry_watch *ferry_new_watch(uint64_t id) {
  struct ferry_watch *watch = ferry_take_memory(sizeof *watch);
  if (!watch) ferry_die_of_limit("memory for ferry check", ENOMEM);
  watch->id = id;
  return watch;
}

void ferry_end_watch(struct ferry_watch *watch) {
  ferry_detach_side(&watch->host), ferry_detach_side(&watch->device);
  ferry_give_memory(watch, sizeof *watch);
}

// Returns a page at or after the address that has claims, or the end. It needs no lock.
static uintptr_t next_claimed(uintptr_t address, uintptr_t end) {
  for (address = page_of(address); address < end;) {
    const struct page *page = ferry_find_page(address);
    if (page && page->claims) return address;
    address = page ? address + PAGE : (address | ((1 << CHUNK_BITS) - 1)) + 1;
  }
  return end;
}

static bool overlaps(const struct ferry_side *side, uintptr_t begin, uintptr_t end) {
  return side->begin < end && begin < side->end;
}

size_t ferry_find_watches(uintptr_t begin, uintptr_t end, uint64_t *ids, size_t room) {
  size_t count = 0;
  ferry_lock_pages();
  for (uintptr_t at = next_claimed(begin, end); at < end; at = next_claimed(at + PAGE, end))
    for (const struct claim *claim = ferry_find_page(at)->claims; claim && count < room; claim = claim->next) {
      const struct ferry_side *side = claim->side;
      if (side->role == FERRY_HOST_SIDE && overlaps(side, begin, end) && at == page_of(higher(begin, side->begin)))
        ids[count++] = side->watch->id;
    }
  ferry_unlock_pages();
  return count;
}

bool ferry_lose_range(uintptr_t begin, uintptr_t end, bool is_freed) {
  bool had_mapping = false;
  end = lower(end, 1UL << ADDRESS_BITS);
  for (uintptr_t at = begin; !ferry_forked && (at = next_claimed(at, end)) < end;) {
    ferry_lock_pages();
    const struct claim *claim = ferry_find_page(at)->claims;
    while (claim && !overlaps(claim->side, begin, end)) claim = claim->next;
    struct ferry_side *side = claim ? claim->side : NULL;
    bool was_mapped = side && side->role == FERRY_HOST_SIDE && !side->watch->is_dropped;
    uint64_t id = side ? side->watch->id : 0;
    if (side) ferry_lose_side(side);
    ferry_unlock_pages();
    if (!side) at += PAGE;
    if (was_mapped && is_freed) ferry_report(&(struct ferry_sighting){.kind = FERRY_HOST_FREES, .watch = id}, NULL);
    had_mapping |= was_mapped;
  }
  return had_mapping;
}
