// go:build linux && amd64

// The device runtime that flang's kernels call. flang compiles for a host device as
// for a GPU: each team enters the kernel, and loops are calls that take their body.
#include "libomp.h"
#include "shim.h"

enum { SPMD = 2 };

static void run_team(int32_t *gtid, int32_t *number, void *call) { ferry_invoke_kernel(call); }

int ferry_count_teams(const struct ferry_call *call) {
  if (call->shape.teams[0] == FERRY_NO_TEAMS) return 1;
  if ((int32_t)call->shape.teams[0] > 0) return (int32_t)call->shape.teams[0];
  if (omp_get_max_teams() > 0) return omp_get_max_teams();
  if (call->mode == SPMD) return 1;  // the team's threads share the loop
  int threads = omp_get_max_threads(), processors = omp_get_num_procs();
  return threads < processors ? threads : processors;
}

void ferry_run_league(const struct ferry_call *call) {
  int32_t gtid = __kmpc_global_thread_num(NULL), threads = (int32_t)call->shape.threads[0];
  int32_t teams = ferry_count_teams(call);
  if (teams > 1) {
    __kmpc_push_num_teams(&ferry_ident, gtid, teams, threads > 0 ? threads : 0);
    __kmpc_fork_teams(&ferry_ident, 1, run_team, call);
    return;
  }
  if (threads > 0) __kmpc_set_thread_limit(&ferry_ident, gtid, threads);
  ferry_invoke_kernel(call);
}

// -1 tells the caller to run the region.
int32_t __kmpc_target_init(void *kernel_environment, void *leading) { return -1; }
void __kmpc_target_deinit(void) {}

void __kmpc_parallel_60(void *ident, int32_t gtid, int32_t condition, int32_t threads, int32_t bind, microtask *body,
                        void *wrapper, void **args, int64_t count, int32_t strict) {
  if (count > 1) ferry_die("a parallel region in a kernel has %lld arguments; flang passes one", (long long)count);
  gtid = __kmpc_global_thread_num(NULL);
  if (!condition || threads > 0) __kmpc_push_num_threads(ident, gtid, condition ? threads : 1);
  if (bind > 0) __kmpc_push_proc_bind(ident, gtid, bind);
  __kmpc_fork_call(ident, 1, body, count ? args[0] : NULL);
}

struct loop {
  void *body, *argument;
  bool wide;  // its counter has 64 bits
};

struct span {
  uint64_t begin, end;
};

// A static schedule deals chunks to its members in turn. Without a chunk size, each gets one even share.
struct schedule {
  uint64_t member, members, chunk;
};

static struct schedule among_teams(uint64_t chunk) {
  return (struct schedule){omp_get_team_num(), omp_get_num_teams(), chunk};
}
static struct schedule among_threads(uint64_t chunk) {
  return (struct schedule){omp_get_thread_num(), omp_get_num_threads(), chunk};
}

// Returns the member's share of whole in the given round, which is empty after the last.
static struct span share(struct span whole, struct schedule s, uint64_t round) {
  uint64_t length = whole.end - whole.begin, begin;
  if (s.chunk == 0) {
    uint64_t each = length / s.members, extra = length % s.members;
    begin = whole.begin + s.member * each + (s.member < extra ? s.member : extra);
    return (struct span){begin, round > 0 ? begin : begin + each + (s.member < extra)};
  }
  if (__builtin_mul_overflow(round * s.members + s.member, s.chunk, &begin) || begin >= length)
    return (struct span){0, 0};
  return (struct span){whole.begin + begin, length - begin > s.chunk ? whole.begin + begin + s.chunk : whole.end};
}

#define EACH_SHARE(PART, WHOLE, SCHEDULE)                                                                   \
  for (uint64_t PART##_round = 0; (PART) = share(WHOLE, SCHEDULE, PART##_round), (PART).begin < (PART).end; \
       PART##_round++)

static void run_loop(struct loop loop, uint64_t trips, struct schedule teams, struct schedule threads) {
  struct span all = {0, trips}, ours, mine;
  EACH_SHARE(ours, all, teams) EACH_SHARE(mine, ours, threads) for (uint64_t i = mine.begin; i < mine.end; i++) {
    if (loop.wide)
      ((void (*)(uint64_t, void *))loop.body)(i, loop.argument);
    else
      ((void (*)(uint32_t, void *))loop.body)((uint32_t)i, loop.argument);
  }
}

static const struct schedule alone = {0, 1, 0};

// flang leaves out the barrier at the end of a worksharing loop, and does not pass nowait.
#define LOOPS(SUFFIX, COUNT)                                                                                           \
  void __kmpc_for_static_loop_##SUFFIX(void *ident, void *body, void *argument, COUNT trips, COUNT threads,            \
                                       COUNT chunk) {                                                                  \
    run_loop((struct loop){body, argument, sizeof trips == 8}, trips, alone, among_threads(chunk));                    \
    __kmpc_barrier(ident, __kmpc_global_thread_num(NULL));                                                             \
  }                                                                                                                    \
  void __kmpc_distribute_static_loop_##SUFFIX(void *ident, void *body, void *argument, COUNT trips, COUNT chunk) {     \
    run_loop((struct loop){body, argument, sizeof trips == 8}, trips, among_teams(chunk), alone);                      \
  }                                                                                                                    \
  void __kmpc_distribute_for_static_loop_##SUFFIX(void *ident, void *body, void *argument, COUNT trips, COUNT threads, \
                                                  COUNT team_chunk, COUNT thread_chunk) {                              \
    run_loop((struct loop){body, argument, sizeof trips == 8}, trips, among_teams(team_chunk),                         \
             among_threads(thread_chunk));                                                                             \
  }

LOOPS(4u, uint32_t)
LOOPS(8u, uint64_t)
