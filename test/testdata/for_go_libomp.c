// A region that needs more than ferry's own runtime, or what only its own program has.
#include <omp.h>

#ifdef LINKED
int linked = 1;
#pragma omp declare target link(linked)
#endif

void work(int *out) {
#pragma omp target map(out[ : 1])
  {
#if defined(TASKS)
#pragma omp parallel
#pragma omp single
    for (int i = 0; i < 7; i++)
#pragma omp task
#pragma omp atomic
      out[0]++;
#elif defined(ALLOCATES)
    omp_allocator_handle_t allocator = omp_init_allocator(omp_default_mem_space, 0, 0);
    int *own = omp_calloc(1, sizeof *own, allocator), *usual = omp_alloc(sizeof *usual, omp_null_allocator);
    *usual = 7, out[0] = *own + *usual;
    omp_free(own, allocator), omp_free(usual, omp_null_allocator), omp_destroy_allocator(allocator);
#elif defined(LOCKS)
    omp_lock_t lock;
    omp_init_lock(&lock);
#pragma omp parallel num_threads(7)
    omp_set_lock(&lock), out[0] += omp_get_wtime() > 0, omp_unset_lock(&lock);
    omp_destroy_lock(&lock);
#elif defined(LINKED)
    out[0] = linked;
#else
    out[0] = omp_target_is_present(out, 0);
#endif
  }
}
