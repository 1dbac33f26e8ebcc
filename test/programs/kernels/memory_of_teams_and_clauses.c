// Rule: a team's threads share its dynamic memory, which no other team has; allocators work in clauses and in routines.
// flags: -fopenmp-extensions
// since-clang: 22 earlier ones have another syntax for uses_allocators
// llvm22: fails
#include <stdint.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

int main(void) {
  int faults = 0;
#pragma omp target teams num_teams(4) thread_limit(3) ompx_dyn_cgroup_mem(3 * sizeof(int)) reduction(+ : faults)
#pragma omp parallel num_threads(3) reduction(+ : faults)
  {
    int *shared = llvm_omp_target_dynamic_shared_alloc(), me = omp_get_thread_num();
    shared[me] = 10 * omp_get_team_num() + me;
#pragma omp barrier
    faults += shared[(me + 1) % 3] != 10 * omp_get_team_num() + (me + 1) % 3;
  }
  CHECK(!faults, "teams share their memory, or threads do not");

  const omp_alloctrait_t small[] = {{omp_atk_pool_size, 1024}, {omp_atk_fallback, omp_atv_null_fb}, {omp_atk_alignment, 128}};
  omp_allocator_handle_t pool = omp_null_allocator;
  int mine = 5;
#pragma omp target uses_allocators(traits(small): pool) uses_allocators(omp_pteam_mem_alloc) map(faults)
  {
#pragma omp parallel num_threads(2) firstprivate(mine) allocate(omp_pteam_mem_alloc : mine) reduction(+ : faults)
    faults += mine++ != 5;
    omp_set_default_allocator(pool);
    char *block = omp_calloc(10, 1, omp_null_allocator);
    faults += !block || block[9] || (uintptr_t)block % 128 || omp_alloc(4096, omp_null_allocator);
    omp_free(block, pool);
  }
  CHECK(!faults && omp_get_default_allocator() == omp_default_mem_alloc, "an allocator's traits were ignored");
  return 0;
}
