// The routines that flang's kernels import. No other library has them, so the link of a program needs ferry to export
// them.
#pragma once

#define FERRY_FLANG_ROUTINES(X)                                          \
  X(__kmpc_target_init, ferry_flang_begin)                               \
  X(__kmpc_target_deinit, ferry_flang_end)                               \
  X(__kmpc_parallel_60, ferry_flang_parallel)                            \
  X(__kmpc_for_static_loop_4u, ferry_flang_for_4u)                       \
  X(__kmpc_for_static_loop_8u, ferry_flang_for_8u)                       \
  X(__kmpc_distribute_static_loop_4u, ferry_flang_distribute_4u)         \
  X(__kmpc_distribute_static_loop_8u, ferry_flang_distribute_8u)         \
  X(__kmpc_distribute_for_static_loop_4u, ferry_flang_distribute_for_4u) \
  X(__kmpc_distribute_for_static_loop_8u, ferry_flang_distribute_for_8u)
