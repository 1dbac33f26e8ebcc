// libomp's threads spin for a fifth of a second after each of the host's parallel regions, on the very
// cores that workers would need. So a program that has such threads lends them, in place of workers.
#include <unistd.h>

#include "workers.h"

// A Go program links this file without libomp, and has no threads to lend.
#define FROM_LIBOMP __attribute__((weak))
typedef void region(int32_t *thread, int32_t *number, void *argument);
FROM_LIBOMP int32_t __kmpc_global_num_threads(void *ident);
FROM_LIBOMP void __kmpc_fork_call(void *ident, int32_t count, region *body, ...);
FROM_LIBOMP int omp_get_level(void), omp_get_max_threads(void);

enum { FROM_COMPILER = 2 };
struct ferry_location ferry_nowhere = {.flags = FROM_COMPILER, .source = ";unknown;unknown;0;0;;"};

// libomp tells only how many threads it knows. Those are in the main thread's team if nothing else explains them.
static _Atomic int workers_in_libomp;
static _Atomic bool has_other_initial_threads;
static FERRY_THREAD_LOCAL bool is_main, is_counted;

void ferry_note_programs_thread(void) {
  if (!omp_get_level) return;
  is_main = gettid() == getpid();
  if (!is_main && omp_get_level() == 0) has_other_initial_threads = true;
}

void ferry_note_worker_in_libomp(void) {
  if (!is_counted) workers_in_libomp++;
  is_counted = true;
}

void ferry_note_workers_end(void) { workers_in_libomp -= is_counted; }

int ferry_threads_to_borrow(void) {
  if (!is_main || has_other_initial_threads || __kmpc_global_num_threads(&ferry_nowhere) <= 1 + workers_in_libomp)
    return 0;
  return omp_get_level() == 0 ? omp_get_max_threads() - 1 : 0;
}

struct loan {
  struct ferry_work *work;
  void (*own_share)(void *), *argument;
};

static void join_loan(int32_t *thread, int32_t *number, void *argument) {
  const struct loan *loan = argument;
  struct ferry_work *work = loan->work;
  if (*number == 0) {
    loan->own_share(loan->argument);
    return;
  }
  for (uintptr_t part; work->kind->claim(work, &part);) work->kind->run(work, part);
}

void ferry_borrow_threads(struct ferry_work *work, void (*own_share)(void *), void *argument) {
  __kmpc_fork_call(&ferry_nowhere, 1, join_loan, &(struct loan){work, own_share, argument});
}
