// A team's dynamic memory, and allocators. Those are the host's libomp's, so that a handle or a block is
// good in any kernel. A Go program links this file without libomp, and has only the private copy.
#include "libomp.h"

#define FROM_HOST __attribute__((weak))
FROM_HOST extern const uintptr_t omp_default_mem_space;
FROM_HOST uintptr_t omp_init_allocator(uintptr_t space, int count, void *traits);
FROM_HOST void omp_destroy_allocator(uintptr_t allocator);
FROM_HOST void *omp_aligned_alloc(size_t alignment, size_t size, uintptr_t allocator);
FROM_HOST void *omp_aligned_calloc(size_t alignment, size_t count, size_t size, uintptr_t allocator);
FROM_HOST void *omp_realloc(void *block, size_t size, uintptr_t allocator, uintptr_t old_allocator);
FROM_HOST void omp_free(void *block, uintptr_t allocator);
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument names a member too
#define LIBOMPS(NAME) (&NAME ? &NAME : ferry_libomp.NAME)

// The default space was 0 up to LLVM 20 and is 99 since, and clang 22 still passes 0 for uses_allocators.
uintptr_t ferry_memory_space(uintptr_t space) {
  enum { OLD_DEFAULT = 0, NEW_DEFAULT = 99 };
  return space == OLD_DEFAULT || space == NEW_DEFAULT ? *LIBOMPS(omp_default_mem_space) : space;
}

// A host device has one kind of memory, and libomp warns of the predefined allocators that it lacks.
static uintptr_t usable(uintptr_t allocator) {
  enum { DEFAULT = 1, LAST_PREDEFINED = 8 };
  if (!allocator) allocator = ferry_task ? ferry_task->controls.allocator : ferry_libomp.omp_get_default_allocator();
  return allocator <= LAST_PREDEFINED ? DEFAULT : allocator;
}

static uintptr_t init_allocator(uintptr_t space, int count, void *traits) {
  enum { LAST_PREDEFINED = 4 };
  return LIBOMPS(omp_init_allocator)(ferry_memory_space(space <= LAST_PREDEFINED ? 0 : space), count, traits);
}

static void *allocate_aligned(size_t alignment, size_t size, uintptr_t allocator) {
  return LIBOMPS(omp_aligned_alloc)(alignment, size, usable(allocator));
}

static void *zeroed_aligned(size_t alignment, size_t count, size_t size, uintptr_t allocator) {
  return LIBOMPS(omp_aligned_calloc)(alignment, count, size, usable(allocator));
}

enum { ANY_TYPE = _Alignof(max_align_t) };

static void *allocate(size_t size, uintptr_t allocator) { return allocate_aligned(ANY_TYPE, size, allocator); }
static void *zeroed(size_t count, size_t size, uintptr_t allocator) {
  return zeroed_aligned(ANY_TYPE, count, size, allocator);
}

// libomp knows a block's allocator itself.
static void release(void *block) { LIBOMPS(omp_free)(block, 0); }
static void *reallocate(void *block, size_t size, uintptr_t allocator) {
  return LIBOMPS(omp_realloc)(block, size, allocator || !block ? usable(allocator) : 0, 0);
}

// The compiler's forms take a thread's number first.
static uintptr_t init_for_clause(int32_t thread, uintptr_t space, int count, void *traits) {
  return init_allocator(space, count, traits);
}
static void destroy_for_clause(int32_t thread, uintptr_t allocator) { LIBOMPS(omp_destroy_allocator)(allocator); }
static void *allocate_for_clause(int32_t thread, size_t size, uintptr_t allocator) { return allocate(size, allocator); }
static void *align_for_clause(int32_t thread, size_t alignment, size_t size, uintptr_t allocator) {
  return allocate_aligned(alignment, size, allocator);
}
static void release_for_clause(int32_t thread, void *block) { release(block); }

static void *team_memory(void) { return current_group()->memory; }
static void *team_memory_at(size_t offset) { return team_memory() ? (char *)team_memory() + offset : NULL; }
static size_t team_memory_size(void) { return current_group()->launch->team_bytes; }
static uintptr_t team_memory_space(void) { return team_memory() ? *LIBOMPS(omp_default_mem_space) : 0; }

const struct routine ferry_memory_routines[] = {
    {"omp_init_allocator", init_allocator, ANYWHERE, FERRY_ALLOCATES},
    {"omp_alloc", allocate, ANYWHERE, FERRY_ALLOCATES},
    {"omp_aligned_alloc", allocate_aligned, ANYWHERE, FERRY_ALLOCATES},
    {"omp_calloc", zeroed, ANYWHERE, FERRY_ALLOCATES},
    {"omp_aligned_calloc", zeroed_aligned, ANYWHERE, FERRY_ALLOCATES},
    {"omp_realloc", reallocate, ANYWHERE, FERRY_ALLOCATES},
    {"omp_free", release, ANYWHERE, FERRY_ALLOCATES},
    {"__kmpc_init_allocator", init_for_clause, ANYWHERE, FERRY_ALLOCATES},
    {"__kmpc_destroy_allocator", destroy_for_clause, ANYWHERE, FERRY_ALLOCATES},
    {"__kmpc_alloc", allocate_for_clause, ANYWHERE, FERRY_ALLOCATES},
    {"__kmpc_aligned_alloc", align_for_clause, ANYWHERE, FERRY_ALLOCATES},
    {"__kmpc_free", release_for_clause, ANYWHERE, FERRY_ALLOCATES},
    {"llvm_omp_target_dynamic_shared_alloc", team_memory, ANYWHERE, FERRY_ASKS_OF_TEAMS},
    {"omp_get_dyn_gprivate_ptr", team_memory_at, ANYWHERE, FERRY_ASKS_OF_TEAMS},
    {"omp_get_dyn_gprivate_nofb_ptr", team_memory_at, ANYWHERE, FERRY_ASKS_OF_TEAMS},
    {"omp_get_dyn_gprivate_size", team_memory_size, ANYWHERE, 0},
    {"omp_get_dyn_gprivate_memspace", team_memory_space, ANYWHERE, FERRY_ALLOCATES},
    {0},
};
