// Shares the members of a crew between the thread that forks and the workers.
#include <xmmintrin.h>

#include "task.h"

// Below this, forking, joining and moving the data between caches cost more than other cores save (bench -w loop
// with --bytes). What a member costs by itself is no work to share.
static uint64_t worth_sharing(uint32_t members) {
  return 10UL * FERRY_MICROSECOND + members * (FERRY_MICROSECOND / 4UL);
}

// A loop that has not run yet is taken for long if it has this many iterations.
enum { MANY_TRIPS = 1 << 14 };
// What the history notes of a region.
enum { GATHERS = 1, IS_LOOP = 2, REDUCES = 4, HAS_SURPRISED = 8 };

// The rounding and the masks of both floating-point units, which a member has from the thread that forks.
enum { MXCSR_FLAGS = 0x3f };

static uint64_t float_modes(void) {
  uint16_t x87;
  __asm__ volatile("fnstcw %0" : "=m"(x87));
  return (uint64_t)x87 << 32 | (_mm_getcsr() & ~MXCSR_FLAGS);
}

static void set_float_modes(uint64_t modes) {
  if (modes == float_modes()) return;
  uint16_t x87 = modes >> 32;
  __asm__ volatile("fldcw %0" : : "m"(x87));
  _mm_setcsr((uint32_t)modes);
}

// Members start in order. Once one is claimed, the crew lasts until it has ended.
static bool claim(struct ferry_work *work, uintptr_t *number) {
  uint32_t waiting = work->waiting;
  while (waiting && !atomic_compare_exchange_weak(&work->waiting, &waiting, waiting - 1)) continue;
  if (!waiting) return false;
  *number = ((struct job *)work)->crew->size - waiting;
  ferry_bump(&work->progress);
  return true;
}

// A team of a size that the program has asked for is so many threads of the system, unless it only shares a loop.
static void run_member(struct crew *crew, uint32_t number) {
  struct job *job = crew->job;
  if (crew->has_asked_size && !job->work.waiting) ferry_ring(&job->bell);
  crew->run_member(crew, number);
  if (!crew->has_asked_size || job->is_loop) return;
  ferry_gather(crew);
  FERRY_AWAIT(&job->bell, !job->work.waiting);
}

// A league that was written for a GPU may have millions of teams, each briefer than a contended claim. So a thread
// follows each member with several more, unless they reduce in order. Returns how many that were.
static uint32_t run_several(struct crew *crew) {
  enum { MOST = 64, CLAIMS_FOR_EACH_CORE = 32 };
  struct ferry_work *work = &crew->job->work;
  uint32_t waiting = work->waiting;
  if (waiting < MOST || crew->parent || !crew->reduces_in_any_order) return 0;
  uint32_t count = least(MOST, (int)waiting / (CLAIMS_FOR_EACH_CORE * ferry_core_count()));
  if (!count || !atomic_compare_exchange_strong(&work->waiting, &waiting, waiting - count)) return 0;
  for (uint32_t i = 0; i < count; i++) crew->run_member(crew, crew->size - waiting + i);
  return count;
}

static void help(struct ferry_work *work, uintptr_t number) {
  struct job *job = (struct job *)work;
  set_float_modes(job->crew->float_modes);
  run_member(job->crew, number);
  job->helped += 1 + run_several(job->crew);
  ferry_ring(&job->bell);
}

// Members may wait for one another with atomics alone, which the runtime sees only as a stall. That
// is usual among the threads of a team. Among teams or iterations it is not allowed, but works on LLVM.
static uint32_t when_stalled(struct ferry_work *work, uint32_t milliseconds) {
  enum { FOR_THREADS = 10, FOR_TEAMS = 100, FOR_LOOPS = 1000, MOST_TEAMS = 64 };
  const struct job *job = (struct job *)work;
  if (job->is_loop) return milliseconds >= FOR_LOOPS && work->waiting < (uint32_t)ferry_core_count();
  if (job->is_league) return milliseconds >= FOR_TEAMS && work->waiting < MOST_TEAMS ? work->waiting : 0;
  return milliseconds >= FOR_THREADS ? work->waiting : 0;
}

static FERRY_THREAD_LOCAL struct job *free_job;  // the first of a chain, with one for each level of forks

static void forget_jobs(struct ferry_work *work) { free_job = NULL, ((struct job *)work)->inner = NULL; }

static struct job *take_job(void) {
  static const struct ferry_work_kind kind = {sizeof(struct job), claim, help, when_stalled, forget_jobs};
  struct job *job = free_job ? free_job : (struct job *)ferry_own_work(&kind);
  free_job = job->inner;
  return job;
}

static void give_back(struct job *job) { job->inner = free_job, free_job = job; }

void ferry_gather(struct crew *crew) {
  struct ferry_work *work = &crew->job->work;
  if (!crew->has_gathered) crew->has_gathered = true;
  if (work->waiting && work->urgency != FERRY_TOGETHER && !crew->has_threads) ferry_offer_work(work, FERRY_TOGETHER);
}

static enum ferry_urgency expected_urgency(const struct ferry_site *site, uint32_t members, uint64_t trips) {
  if (site->traits & GATHERS) return FERRY_TOGETHER;
  bool is_long = site->cost ? site->cost * (float)trips > (float)worth_sharing(members) : trips >= MANY_TRIPS;
  return is_long ? FERRY_SHARED : FERRY_WATCHED;
}

bool ferry_is_surely_brief(uintptr_t code, uint64_t trips) {
  const struct ferry_site *site = ferry_site_of(code);
  return site->traits == IS_LOOP && site->cost && expected_urgency(site, 2, trips) == FERRY_WATCHED;
}

static void note_run(struct ferry_site *site, const struct crew *crew, float ticks, uint64_t trips, bool seemed_brief) {
  enum { SURPRISE = 1000 * FERRY_MICROSECOND };
  uint32_t traits = site->traits & HAS_SURPRISED;
  if (seemed_brief && site->cost && ticks > SURPRISE) traits = HAS_SURPRISED;
  traits |= (crew->has_gathered ? GATHERS : 0) | (crew->job->is_loop ? IS_LOOP : 0) | (crew->reductions ? REDUCES : 0);
  ferry_note_traits(site, traits);
  ferry_note_time(&site->cost, ticks / (float)trips);
}

static void lay_out(struct crew *crew, struct job *job, const struct ferry_site *site) {
  crew->job = job, crew->float_modes = float_modes();
  atomic_init(&crew->has_threads, false);
  crew->reducing = (struct ferry_lock){0};
  atomic_init(&crew->has_gathered, false), atomic_init(&crew->reduces_in_any_order, false);
  atomic_init(&crew->arrivals, 0), atomic_init(&crew->barriers, 0), atomic_init(&crew->singles, 0);
  atomic_init(&crew->reductions, 0), atomic_init(&crew->dealt, 0), atomic_init(&crew->ordered, 0);

  job->crew = crew;
  atomic_store_explicit(&job->helped, 0, memory_order_relaxed);
  atomic_store_explicit(&job->is_league, !crew->parent, memory_order_relaxed);
  atomic_store_explicit(&job->is_loop, site->traits & IS_LOOP, memory_order_relaxed);
  atomic_store_explicit(&job->work.urgency, FERRY_WATCHED, memory_order_relaxed);
  atomic_store_explicit(&job->work.pulse, ferry_pulse, memory_order_relaxed);
  ferry_bump(&job->work.round);
  job->work.waiting = crew->size - 1;
}

// What the thread that forks does of a crew.
struct own_share {
  struct crew *crew;
  bool may_offer;
  int occupied;  // cores
  uint32_t members;
  uint64_t ticks;
};

static void run_own_share(void *argument) {
  struct own_share *own = argument;
  struct ferry_work *work = &own->crew->job->work;
  uint64_t began = ferry_now();
  uintptr_t number = 0;
  uint32_t claims = 0;
  do {
    run_member(own->crew, number);
    own->members += 1 + run_several(own->crew);
    claims++;
    // After 1, 2, 4, ... claims the rest may be seen to be long, sooner than the watcher would.
    bool looks = own->may_offer && !(claims & (claims - 1)) && work->waiting > 1;
    if (looks && ferry_now() - began > worth_sharing(own->members)) {
      own->may_offer = false, own->occupied = ferry_occupy_cores(0);
      ferry_offer_work(work, FERRY_SHARED);
    }
  } while (claim(work, &number));
  own->ticks = ferry_now() - began;
}

static void run_with_help(struct own_share *own, enum ferry_urgency urgency) {
  struct crew *crew = own->crew;
  int borrowed = ferry_is_idle() && !ferry_pulse ? ferry_threads_to_borrow() : 0;
  own->occupied = ferry_occupy_cores(borrowed);
  crew->has_threads = (uint32_t)borrowed >= crew->size - 1;
  if (crew->has_threads)
    ferry_watch_work();
  else
    ferry_offer_work(&crew->job->work, urgency);
  if (borrowed)
    ferry_borrow_threads(&crew->job->work, run_own_share, own);
  else
    run_own_share(own);
}

void ferry_run_crew(struct crew *crew, uint64_t trips) {
  struct ferry_site *site = ferry_site_of(crew->body.code);
  struct job *job = take_job();
  enum ferry_urgency urgency = expected_urgency(site, crew->size, trips += !trips);
  struct own_share own = {.crew = crew, .may_offer = urgency == FERRY_WATCHED};
  lay_out(crew, job, site);
  if (urgency == FERRY_WATCHED) {
    ferry_watch_work();
    run_own_share(&own);
  } else {
    run_with_help(&own, urgency);
  }
  FERRY_AWAIT(&job->bell, job->helped == crew->size - own.members);

  note_run(site, crew, (float)own.ticks * (float)crew->size / (float)own.members, trips, urgency == FERRY_WATCHED);
  ferry_vacate_cores(own.occupied);
  give_back(job);
}
