// A kernel that needs more than ferry's runtime has its threads and tasks from a private copy of libomp, to
// which each of the program's threads is an initial one. Its league is still ferry's.
#include "libomp.h"

#include <string.h>

struct libomp ferry_libomp;

static int32_t thread_id(void) { return ferry_libomp.__kmpc_global_thread_num(&ferry_nowhere); }

void ferry_begin_on_libomp(const struct controls *controls) {
  ferry_libomp.omp_set_num_threads(controls->threads);
  ferry_libomp.omp_set_dynamic(controls->is_dynamic);
  ferry_libomp.omp_set_max_active_levels(controls->active_levels);
  ferry_libomp.omp_set_schedule(controls->schedule, controls->chunk);
  ferry_libomp.omp_set_default_allocator(controls->allocator);
}

void ferry_end_on_libomp(void) { ferry_libomp.__kmpc_barrier(&ferry_nowhere, thread_id()); }  // for detached tasks

// The thread keeps its group afterwards, as it runs the team's last tasks after the body.
static void run_thread(int32_t *id, int32_t *number, void *body, void *group) {
  ferry_group = group;
  int threads = threads_at_level(current_group(), ferry_libomp.omp_get_level());
  if (threads) ferry_libomp.omp_set_num_threads(threads);
  ferry_call_body(body, *id, *number);
}

void ferry_fork_team_on_libomp(const struct body *body, int asked_threads) {
  int limit = current_group()->thread_limit;
  if (asked_threads > 0 || ferry_libomp.omp_get_max_threads() > limit)
    ferry_libomp.__kmpc_push_num_threads(&ferry_nowhere, thread_id(),
                                         asked_threads > 0 ? least(asked_threads, limit) : limit);
  ferry_libomp.__kmpc_fork_call(&ferry_nowhere, 2, run_thread, body, ferry_group);
}

static char **private_environment;

static char *private_getenv(const char *name) {
  size_t length = strlen(name);
  for (char **variable = private_environment; *variable; variable++)
    if (!strncmp(*variable, name, length) && (*variable)[length] == '=') return *variable + length + 1;
  return NULL;
}

uintptr_t ferry_bind_for_libomp(const char *name, char **environment) {
  private_environment = environment;
  if (!strcmp(name, "environ") || !strcmp(name, "__environ")) return (uintptr_t)&private_environment;
  if (!strcmp(name, "getenv")) return (uintptr_t)private_getenv;
  return strcmp(name, "pthread_create") ? 0 : (uintptr_t)ferry_start_thread;
}
