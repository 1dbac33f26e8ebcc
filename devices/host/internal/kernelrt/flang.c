// What flang's kernels call. flang compiles for a host device as for a GPU: each team enters the
// kernel, and loops are calls that take their body.
#include "libomp.h"

// -1 tells the caller to run the region.
static int32_t flang_begin(void) { return -1; }
static void flang_end(void) {}

static void flang_parallel(void *ident, int32_t thread, int32_t condition, int32_t threads, int32_t bind,
                           uintptr_t code, void *wrapper, const uint64_t *args, int64_t count) {
  ferry_fork_team(&(struct body){code, args, count}, condition ? threads : 1);
}

struct loop {
  void (*body)(uint64_t counter, void *argument);
  void *argument;
};

// A narrow counter is the low half of the register. Inlined, this loop would spill at each call.
__attribute__((noinline)) static void run_span(struct loop loop, uint64_t begin, uint64_t end) {
  for (uint64_t i = begin; i < end; i++) loop.body(i, loop.argument);
}

static inline void run_loop(struct loop loop, uint64_t trips, struct schedule teams, struct schedule threads) {
  struct span ours, mine;
  for (uint64_t i = 0; ours = share(trips, teams, i), ours.begin < ours.end; i++)
    for (uint64_t k = 0; mine = share(ours.end - ours.begin, threads, k), mine.begin < mine.end; k++)
      run_span(loop, ours.begin + mine.begin, ours.begin + mine.end);
}

// If the kernel is this one loop, only reductions follow it, and the end of the region is barrier enough.
static void end_threads_loop(void) {
  struct task *task = ferry_task;
  if (task && task->level == 1 && task->group->launch->traits & FERRY_ONE_LOOP) task->has_ended_loop = true;
}

static const struct schedule alone = {0, 1, 0};

// flang leaves out the barrier at the end of a worksharing loop, and does not pass nowait.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define LOOPS(SUFFIX, COUNT)                                                                                         \
  static void flang_for_##SUFFIX(void *ident, void *body, void *argument, COUNT trips, COUNT threads, COUNT chunk) { \
    run_loop((struct loop){body, argument}, trips, alone, among_threads(chunk));                                     \
    end_threads_loop();                                                                                              \
    ferry_barrier();                                                                                                 \
  }                                                                                                                  \
  static void flang_distribute_##SUFFIX(void *ident, void *body, void *argument, COUNT trips, COUNT chunk) {         \
    run_loop((struct loop){body, argument}, trips, among_teams(chunk), alone);                                       \
  }                                                                                                                  \
  static void flang_distribute_for_##SUFFIX(void *ident, void *body, void *argument, COUNT trips, COUNT threads,     \
                                            COUNT team_chunk, COUNT thread_chunk) {                                  \
    run_loop((struct loop){body, argument}, trips, among_teams(team_chunk), among_threads(thread_chunk));            \
    end_threads_loop();                                                                                              \
  }

LOOPS(4u, uint32_t)
LOOPS(8u, uint64_t)
// NOLINTEND(bugprone-macro-parentheses)

#define ROUTINE(NAME, CODE) {#NAME, CODE, ANYWHERE, FERRY_HAS_BARRIERS}
const struct routine ferry_flang_routines[] = {
    ROUTINE(__kmpc_target_init, flang_begin),
    ROUTINE(__kmpc_target_deinit, flang_end),
    ROUTINE(__kmpc_parallel_60, flang_parallel),
    ROUTINE(__kmpc_for_static_loop_4u, flang_for_4u),
    ROUTINE(__kmpc_for_static_loop_8u, flang_for_8u),
    ROUTINE(__kmpc_distribute_static_loop_4u, flang_distribute_4u),
    ROUTINE(__kmpc_distribute_static_loop_8u, flang_distribute_8u),
    ROUTINE(__kmpc_distribute_for_static_loop_4u, flang_distribute_for_4u),
    ROUTINE(__kmpc_distribute_for_static_loop_8u, flang_distribute_for_8u),
    {0},
};
