// The workers, and the thread that watches for work which needs them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "wait.h"

static _Atomic(struct ferry_work *) all_work;  // the list only grows, so it needs no lock

// A worker is busy, searching or asleep. Those that search spin on offers.
static _Alignas(FERRY_CACHE_LINE) _Atomic uint32_t offers;
static _Alignas(FERRY_CACHE_LINE) _Atomic int searching, busy;  // busy also counts the program's threads in long work
static _Atomic int occupiers;                                   // those threads
static _Atomic uint64_t last_full;                              // when they last had all the cores
static FERRY_THREAD_LOCAL bool is_worker, counts_as_busy;
FERRY_THREAD_LOCAL const _Atomic uint64_t *ferry_pulse;

struct worker {
  pthread_t thread;
  _Atomic uint32_t is_asleep;
  bool is_dismissed;
  struct worker *next;
};

// The lock guards the sleepers. It is taken only around system calls, which cost more.
static _Alignas(FERRY_CACHE_LINE) struct ferry_lock lock;
static struct worker *sleepers;  // the last to fall asleep comes first
static _Atomic int dismissals;   // in progress

static pthread_key_t owned_key;  // holds the list of a thread's work

static void disown(void *first) {
  for (struct ferry_work *work = first; work; work = work->next_of_owner)
    if (work->kind->at_thread_end) work->kind->at_thread_end(work);
  for (struct ferry_work *work = first, *next; work; work = next) next = work->next_of_owner, work->has_owner = false;
}

// libomp makes its key later, so a thread that ends comes here first.
__attribute__((constructor)) static void watch_owners(void) {
  if (pthread_key_create(&owned_key, disown)) ferry_die("the process has no thread-specific key left");
}

struct ferry_work *ferry_own_work(const struct ferry_work_kind *kind) {
  ferry_core_count();  // it may ask libomp, so it is first called on one of the program's threads
  if (!is_worker) ferry_note_programs_thread();
  struct ferry_work *work = all_work;
  while (work && (work->kind != kind || work->has_owner || atomic_exchange(&work->has_owner, true))) work = work->next;
  if (!work) {
    work = memset(ferry_allocate(kind->size), 0, kind->size);
    work->kind = kind, work->has_owner = true;
    while (!atomic_compare_exchange_weak(&all_work, &work->next, work)) continue;
  }
  work->next_of_owner = pthread_getspecific(owned_key);
  pthread_setspecific(owned_key, work);
  return work;
}

bool ferry_has_had_work(void) { return all_work; }

int ferry_occupy_cores(int borrowed) {
  if (counts_as_busy) return 0;
  if (++occupiers >= ferry_core_count()) atomic_store_explicit(&last_full, ferry_now(), memory_order_relaxed);
  counts_as_busy = true;
  busy += 1 + borrowed;
  return 1 + borrowed;
}

void ferry_vacate_cores(int occupied) {
  if (!occupied) return;
  counts_as_busy = false;
  busy -= occupied;
  occupiers--;
}

bool ferry_is_idle(void) { return !busy; }
bool ferry_is_crowded(void) { return busy > ferry_core_count(); }

static int least(int a, int b) { return a < b ? a : b; }
static int most(int a, int b) { return a > b ? a : b; }

// A thread that is between two kernels leaves its core for less time than a worker would keep it.
static int free_cores(void) {
  enum { LATELY = 5000 * FERRY_MICROSECOND };
  return last_full + LATELY > ferry_now() ? 0 : ferry_core_count() - busy;
}

// Returns how many more workers a work can use now.
static int demand(const struct ferry_work *work) {
  int waiting = (int)work->waiting;
  if (!waiting || work->urgency == FERRY_TOGETHER) return waiting;
  return least(waiting, most(work->permits, work->urgency == FERRY_SHARED && !work->pulse ? free_cores() : 0));
}

static int total_demand(void) {
  int needed = 0, shared = 0;
  for (struct ferry_work *work = all_work; work; work = work->next) {
    if (work->waiting) *(work->urgency == FERRY_TOGETHER || work->permits > 0 ? &needed : &shared) += demand(work);
  }
  return most(needed, least(needed + shared, free_cores()));
}

static void *serve(void *worker);

static int start(pthread_t *thread, void *(*body)(void *), void *argument, size_t stack, const char *name) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack);
  int error = ferry_start_thread(thread, &attributes, body, argument);
  pthread_attr_destroy(&attributes);
  if (!error) pthread_setname_np(*thread, name);
  return error;
}

// Why the latest worker could not start, or 0. Most work can do without, and the watcher tries again.
static _Atomic int refusal;

static bool start_worker(void) {
  ferry_watch_work();  // before workers take the last thread that a limit allows
  struct worker *worker = memset(ferry_allocate(sizeof *worker), 0, sizeof *worker);
  int error = refusal = start(&worker->thread, serve, worker, ferry_stack_size(), "ferry-worker");
  if (error) free(worker);
  return !error;
}

// Sees to it that so many workers are searching.
static void recruit(int wanted) {
  if (wanted <= 0) return;
  offers++;
  if (searching >= wanted) return;
  ferry_lock(&lock);
  for (int lacking = wanted - searching; lacking > 0; lacking--) {
    struct worker *worker = sleepers;
    searching++;
    if (worker) {
      sleepers = worker->next;
      worker->is_asleep = false;
      ferry_wake_all(&worker->is_asleep);
    } else if (!start_worker()) {
      searching--;
      break;
    }
  }
  ferry_unlock(&lock);
}

static bool help(void) {
  for (struct ferry_work *work = all_work; work; work = work->next) {
    uintptr_t part;
    if (demand(work) <= 0 || !work->kind->claim(work, &part)) continue;
    if (work->permits > 0) work->permits--;
    busy++;
    if (--searching == 0) recruit(total_demand());  // two offers may both have counted on this worker
    work->kind->run(work, part);
    searching++;
    busy--;
    return true;
  }
  return false;
}

// One core is left to the program, which is about to make the next offer.
static bool spin_for_offer(uint32_t seen, uint64_t idle_since) {
  for (uint32_t turn = 0; offers == seen; turn++) {
    bool is_surplus = turn % 64 == 63 && searching + most(busy, 1) > ferry_core_count();
    if (is_surplus || dismissals || !ferry_spin(idle_since, turn)) return false;
  }
  return true;
}

// recruit raises offers before it reads searching, so one of the two sees the other.
static void sleep_until_recruited(struct worker *self, uint32_t seen) {
  ferry_lock(&lock);
  searching--;
  if (offers == seen) {
    self->is_asleep = true;
    self->next = sleepers;
    sleepers = self;
  } else
    searching++;
  ferry_unlock(&lock);
  while (self->is_asleep) ferry_sleep_on(&self->is_asleep, true, 0);
}

static void *serve(void *worker) {
  struct worker *self = worker;
  is_worker = counts_as_busy = true;
  for (uint64_t idle_since = ferry_now(); !self->is_dismissed;) {
    uint32_t seen = offers;
    if (!help()) {
      if (spin_for_offer(seen, idle_since)) continue;
      sleep_until_recruited(self, seen);
    }
    idle_since = ferry_now();
  }
  ferry_note_workers_end();
  return NULL;
}

void ferry_dismiss_workers(void) {
  enum { PATIENCE = 100, MICROSECONDS = 100 };  // other threads may keep them searching
  dismissals++;
  for (int i = 0; i < PATIENCE && searching; i++) usleep(MICROSECONDS);
  ferry_lock(&lock);
  struct worker *worker = sleepers;
  sleepers = NULL;
  ferry_unlock(&lock);
  dismissals--;
  for (struct worker *next; worker; worker = next) {
    next = worker->next;
    worker->is_dismissed = true, worker->is_asleep = false;
    ferry_wake_all(&worker->is_asleep);
    pthread_join(worker->thread, NULL);
    free(worker);
  }
}

enum { UNSTARTED, ASLEEP, WATCHING };
static _Alignas(FERRY_CACHE_LINE) _Atomic uint32_t watcher;

// What the watcher has seen, the most pressing last.
enum sight { NOTHING, IN_USE, OVERDUE };

// A long kernel gets all the cores back while nothing in it is followed.
static void end_weak_pulse(struct ferry_work *work, uint32_t milliseconds, uint32_t pulse) {
  enum { PATIENCE = 50 };
  work->pulseless_for = milliseconds && pulse == work->seen_pulse ? work->pulseless_for + milliseconds : 0;
  work->seen_pulse = pulse;
  if (work->pulseless_for >= PATIENCE) work->pulse = NULL;
}

static enum sight look_at(struct ferry_work *work, uint32_t milliseconds) {
  const _Atomic uint64_t *pulse = work->pulse;
  uint32_t round = work->round, progress = work->progress + (pulse ? *pulse : 0);
  bool is_new = round != work->seen_round, waits = work->waiting;
  if (pulse) end_weak_pulse(work, is_new ? 0 : milliseconds, *pulse);
  work->stalled_for = waits && !is_new && progress == work->seen_progress ? work->stalled_for + milliseconds : 0;
  work->seen_round = round, work->seen_progress = progress;

  int permits = work->stalled_for ? (int)work->kind->when_stalled(work, work->stalled_for) : 0;
  if (permits) work->stalled_for = 0;
  if (permits || (work->permits && (is_new || !waits))) work->permits = permits;
  if (is_new || !waits) return is_new ? IN_USE : NOTHING;
  enum ferry_urgency watched = FERRY_WATCHED;
  bool was_watched = atomic_compare_exchange_strong(&work->urgency, &watched, FERRY_SHARED);
  return (was_watched && demand(work) > 0) || permits ? OVERDUE : IN_USE;
}

// A team cannot start without all its threads.
static void give_up_if_refused(uint32_t milliseconds) {
  enum { PATIENCE = 1000 };  // for a worker that is busy, or a thread of another process, to come free
  static uint32_t waited;
  bool is_lacking = false;
  for (struct ferry_work *work = all_work; work && refusal; work = work->next)
    is_lacking |= work->waiting && work->urgency == FERRY_TOGETHER;
  waited = is_lacking ? waited + milliseconds : 0;
  if (waited < PATIENCE) return;
  char thread[80];
  (void)snprintf(thread, sizeof thread, "a thread with %zu bytes of stack for a kernel", ferry_stack_size());
  ferry_die_of_limit(thread, refusal);
}

static enum sight look_at_all(uint32_t milliseconds) {
  int sight = NOTHING;
  for (struct ferry_work *work = all_work; work; work = work->next) sight = most(sight, look_at(work, milliseconds));
  refusal = 0;
  recruit(total_demand());
  give_up_if_refused(milliseconds);
  return sight;
}

// Each look takes a core from a kernel for some microseconds. So the looks grow rarer while they find
// nothing overdue, and a late one delays the program by only a small part of that time.
static void *watch(void *unused) {
  enum { RAREST = 8, SHARE_OF_CALM = 32, QUIET = 20 };  // milliseconds
  for (int calm = 0, quiet = 0;;) {
    int period = least(1 + calm / SHARE_OF_CALM, RAREST);
    usleep(1000 * period);
    enum sight sight = look_at_all(period);
    calm = sight == OVERDUE ? 0 : least(calm + period, RAREST * SHARE_OF_CALM);
    quiet = sight == NOTHING ? quiet + period : 0;
    if (quiet < QUIET) continue;
    watcher = ASLEEP;  // work is laid out before this is read, so the next look misses none
    if (look_at_all(0) != NOTHING) watcher = WATCHING;
    while (watcher == ASLEEP) ferry_sleep_on(&watcher, ASLEEP, 0);
    calm = quiet = 0;
  }
  return NULL;
}

void ferry_watch_work(void) {
  enum { STACK = 1 << 20 };
  if (watcher == WATCHING) return;
  if (atomic_exchange(&watcher, WATCHING) != UNSTARTED) {
    ferry_wake_all(&watcher);
    return;
  }
  pthread_t thread;
  int error = start(&thread, watch, NULL, STACK, "ferry-watcher");
  if (error) ferry_die_of_limit("a thread", error);
}

void ferry_offer_work(struct ferry_work *work, enum ferry_urgency urgency) {
  if (work->urgency < urgency) work->urgency = urgency;
  recruit(demand(work));
  ferry_watch_work();
}
