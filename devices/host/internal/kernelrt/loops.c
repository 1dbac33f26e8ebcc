// The schedules of loops, as clang asks for them.
#include "libomp.h"

// The kinds as compilers number them. ORDERED is added to one of the first few.
enum {
  STATIC_CHUNKED = 33,
  STATIC = 34,
  DYNAMIC = 35,
  GUIDED = 36,
  RUNTIME = 37,
  STATIC_SIMD = 45,
  RUNTIME_SIMD = 47,
  ORDERED = 32,
  FIRST_ORDERED = 65,
  LAST_ORDERED = 71,
  DISTRIBUTE_CHUNKED = 91,
  DISTRIBUTE = 92,
  MODIFIERS = 3 << 29,
};

// Bounds of any type are held modulo 2^64, once they are known to be in order.
static uint64_t count_trips(uint64_t first, uint64_t last, int64_t step) {
  if (step == 1) return last - first + 1;
  return (step > 0 ? (last - first) / step : (first - last) / -(uint64_t)step) + 1;
}

struct static_share {
  struct span first;
  uint64_t stride;  // in iterations
  bool has_last;
};

// The compiled code adds the stride to its bounds until they pass the loop's. After a member's
// only chunk the stride leads just past the end, so that it cannot overflow.
static inline struct static_share share_statically(int kind, uint64_t trips, int64_t chunk) {
  bool is_chunked = kind == STATIC_CHUNKED || kind == DISTRIBUTE_CHUNKED;
  uint64_t size = is_chunked ? (chunk > 0 ? chunk : 1) : 0;
  struct schedule s = kind == DISTRIBUTE || kind == DISTRIBUTE_CHUNKED ? among_teams(size) : among_threads(size);
  if (kind == STATIC_CHUNKED && s.members == 1) note_of_kernel(current_group()->launch, DEALS_CHUNKS);
  // clang may step by the stride alone if the chunk is 1, so even a lone member keeps that.
  if (s.members == 1 && size != 1) return (struct static_share){{0, trips}, trips, true};
  struct span first = share(trips, s, 0);
  if (first.begin == first.end) return (struct static_share){first, 1, false};
  uint64_t rest = trips - first.begin;
  if (!is_chunked) return (struct static_share){first, rest, first.end == trips};
  bool has_more = (rest - 1) / size >= s.members;
  return (struct static_share){first, has_more ? size * s.members : rest, (trips - 1) / size % s.members == s.member};
}

static void begin_deal(int kind, uint64_t first, int64_t step, uint64_t trips, int64_t chunk) {
  struct task *task = ferry_task;
  struct deal *deal = &task->deal;
  if (!task->has_dealt) *deal = (struct deal){0}, task->has_dealt = true;
  if (deal->kind == DYNAMIC || deal->kind == GUIDED) deal->dealt_before += deal->trips;
  if (deal->is_ordered) deal->ordered_before += deal->trips;

  kind &= ~MODIFIERS;
  deal->is_ordered = kind >= FIRST_ORDERED && kind <= LAST_ORDERED;
  if (deal->is_ordered) kind -= ORDERED;
  if (kind == RUNTIME || kind == RUNTIME_SIMD) {
    enum { AS_STATIC = 1, AS_DYNAMIC = 2, KIND_BITS = 0xff };  // of omp_sched_t
    int chosen = task->controls.schedule & KIND_BITS;
    chunk = task->controls.chunk;
    kind = chosen == AS_STATIC ? (chunk > 0 ? STATIC_CHUNKED : STATIC) : chosen == AS_DYNAMIC ? DYNAMIC : GUIDED;
  }
  if (!task->team || kind == STATIC || kind == STATIC_SIMD)
    deal->kind = STATIC, deal->chunk = 0;
  else
    deal->kind = kind == STATIC_CHUNKED ? STATIC
                 : kind == DYNAMIC      ? DYNAMIC
                                        : GUIDED,
    deal->chunk = chunk > 0 ? chunk : 1;
  deal->first = first, deal->step = step, deal->trips = trips, deal->round = 0;
  note_loop(task->team);
}

// A team has one count for all its loops, so none needs to be set up. A thread leaves a loop only when
// the count has passed it, and may then be any number of loops ahead of the others.
static struct span take_chunk(struct crew *team, const struct deal *deal) {
  for (uint64_t dealt = team->dealt;;) {
    uint64_t begin = dealt - deal->dealt_before;
    if (begin >= deal->trips) return (struct span){0, 0};
    uint64_t rest = deal->trips - begin, size = deal->kind == GUIDED ? rest / (2UL * team->size) : 0;
    if (size < deal->chunk) size = deal->chunk < rest ? deal->chunk : rest;
    if (atomic_compare_exchange_weak(&team->dealt, &dealt, dealt + size)) return (struct span){begin, begin + size};
  }
}

static struct span next_chunk(struct task *task) {
  struct deal *deal = &task->deal;
  struct span chunk = deal->kind == STATIC
                          ? share(deal->trips, (struct schedule){task->number, task->size, deal->chunk}, deal->round++)
                          : take_chunk(task->team, deal);
  deal->iteration = deal->ordered_before + chunk.begin;
  return chunk;
}

static void await_ordered_turn(void) {
  const struct task *task = ferry_task;
  struct crew *team = task->team;
  if (!team || team->ordered == task->deal.iteration) return;
  ferry_gather(team);
  FERRY_AWAIT(&team->job->bell, team->ordered == task->deal.iteration);
}

// Follows each iteration of an ordered loop, whether or not it had an ordered region.
static void end_ordered_iteration(void) {
  struct task *task = ferry_task;
  if (!task->team) return;
  await_ordered_turn();
  task->team->ordered = ++task->deal.iteration;
  ferry_ring(&task->team->job->bell);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define LOOPS(SUFFIX, BOUND, STEP)                                                                                  \
  static uint64_t trips_##SUFFIX(BOUND first, BOUND last, STEP step) {                                              \
    return (step > 0 ? last < first : first < last) ? 0 : count_trips(first, last, step);                           \
  }                                                                                                                 \
  static void static_init_##SUFFIX(void *ident, int32_t thread, int32_t kind, int32_t *has_last, BOUND *lower,      \
                                   BOUND *upper, STEP *stride, STEP step, STEP chunk) {                             \
    uint64_t first = *lower, trips = trips_##SUFFIX(*lower, *upper, step);                                          \
    struct static_share mine = {.stride = 1};                                                                       \
    if (trips) {                                                                                                    \
      mine = share_statically(kind & ~MODIFIERS, trips, chunk);                                                     \
      *lower = (BOUND)(first + mine.first.begin * step), *upper = (BOUND)(first + (mine.first.end - 1) * step);     \
    }                                                                                                               \
    *stride = (STEP)(mine.stride * step);                                                                           \
    if (has_last) *has_last = mine.has_last;                                                                        \
  }                                                                                                                 \
  static void dispatch_init_##SUFFIX(void *ident, int32_t thread, int32_t kind, BOUND first, BOUND last, STEP step, \
                                     STEP chunk) {                                                                  \
    begin_deal(kind, first, step, trips_##SUFFIX(first, last, step), chunk);                                        \
  }                                                                                                                 \
  static int32_t dispatch_next_##SUFFIX(void *ident, int32_t thread, int32_t *has_last, BOUND *lower, BOUND *upper, \
                                        STEP *stride) {                                                             \
    const struct deal *deal = &ferry_task->deal;                                                                    \
    struct span chunk = next_chunk(ferry_task);                                                                     \
    if (chunk.begin == chunk.end) return false;                                                                     \
    *lower = (BOUND)(deal->first + chunk.begin * deal->step);                                                       \
    *upper = (BOUND)(deal->first + (chunk.end - 1) * deal->step);                                                   \
    if (stride) *stride = (STEP)deal->step;                                                                         \
    if (has_last) *has_last = chunk.end == deal->trips;                                                             \
    return true;                                                                                                    \
  }

LOOPS(4, int32_t, int32_t)
LOOPS(4u, uint32_t, int32_t)
LOOPS(8, int64_t, int64_t)
LOOPS(8u, uint64_t, int64_t)
// NOLINTEND(bugprone-macro-parentheses)

#define ROUTINES(SUFFIX)                                                                            \
  {"__kmpc_for_static_init_" #SUFFIX, static_init_##SUFFIX, ANYWHERE, 0},                           \
      {"__kmpc_dispatch_init_" #SUFFIX, dispatch_init_##SUFFIX, IN_OWN_TASK, FERRY_BALANCES_LOOPS}, \
      {"__kmpc_dispatch_next_" #SUFFIX, dispatch_next_##SUFFIX, IN_OWN_TASK, 0},                    \
      {"__kmpc_dispatch_fini_" #SUFFIX, end_ordered_iteration, IN_OWN_TASK, 0}

const struct routine ferry_loop_routines[] = {
    ROUTINES(4), ROUTINES(4u), ROUTINES(8), ROUTINES(8u), {"__kmpc_ordered", await_ordered_turn, IN_OWN_TASK, 0}, {0},
};
