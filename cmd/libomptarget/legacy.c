// go:build linux && amd64

// The launches that compilers emitted before __tgt_target_kernel.
#include "directives.h"

// The trip count of the thread's next launch.
static _Thread_local uint64_t next_trips;

void __kmpc_push_target_tripcount(int64_t device, uint64_t trips) { next_trips = trips; }
void __kmpc_push_target_tripcount_mapper(void *ident, int64_t device, uint64_t trips) { next_trips = trips; }

static uint64_t take_trips(void) {
  uint64_t trips = next_trips;
  next_trips = 0;
  return trips;
}

#define LAUNCH(IDENT, NAMES, MAPPERS, TEAMS, THREADS)                                            \
  RUN(FERRY_TARGET, false, IDENT, NAMES, MAPPERS, .region_id = region_id, .trips = take_trips(), \
      .shape = {.teams = {TEAMS}, .threads = {THREADS}, .version = 1})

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
