// go:build linux && amd64

// The launches that compilers emitted before __tgt_target_kernel.
#include "directives.h"

// The trip count of the thread's next launch.
static _Thread_local uint64_t next_trips;

void __kmpc_push_target_tripcount(int64_t device, uint64_t trips) { next_trips = trips; }
void __kmpc_push_target_tripcount_mapper(void *ident, int64_t device, uint64_t trips) { next_trips = trips; }

static int launch(void *ident, void *caller, int64_t device, void *region_id, struct ferry_maps maps, uint32_t teams,
                  uint32_t threads) {
  struct ferry_call call;
  begin_call(&call, FERRY_TARGET, ident, caller, device);
  call.maps = maps, call.region_id = region_id, call.trips = next_trips;
  call.shape = (struct ferry_shape){.teams = {teams}, .threads = {threads}, .version = 1};
  next_trips = 0;
  return ferry_run(&call);
}

#define LAUNCH(IDENT, NAMES, MAPPERS, TEAMS, THREADS) \
  launch(IDENT, __builtin_return_address(0), device, region_id, ROWS(NAMES, MAPPERS), TEAMS, THREADS)

// A nowait form only adds dependences, and may finish its work before it returns.
#define LAUNCHES(NOWAIT, ...)                                                                                      \
  int __tgt_target##NOWAIT(int64_t device, void *region_id, MAPS, ##__VA_ARGS__) {                                 \
    return LAUNCH(NULL, NULL, NULL, FERRY_NO_TEAMS, 0);                                                            \
  }                                                                                                                \
  int __tgt_target##NOWAIT##_mapper(void *ident, int64_t device, void *region_id, NAMED_MAPS, ##__VA_ARGS__) {     \
    return LAUNCH(ident, names, mappers, FERRY_NO_TEAMS, 0);                                                       \
  }                                                                                                                \
  int __tgt_target_teams##NOWAIT(int64_t device, void *region_id, MAPS, int32_t teams, int32_t threads,            \
                                 ##__VA_ARGS__) {                                                                  \
    return LAUNCH(NULL, NULL, NULL, teams, threads);                                                               \
  }                                                                                                                \
  int __tgt_target_teams##NOWAIT##_mapper(void *ident, int64_t device, void *region_id, NAMED_MAPS, int32_t teams, \
                                          int32_t threads, ##__VA_ARGS__) {                                        \
    return LAUNCH(ident, names, mappers, teams, threads);                                                          \
  }

LAUNCHES()
LAUNCHES(_nowait, DEPENDENCES)
