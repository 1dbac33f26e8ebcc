// go:build linux && amd64

// The start of the host's libomp, which reads the environment and looks for ferry only once.
#include "libomp.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "shim.h"

_Atomic bool ferry_is_seen_by_libomp;
bool ferry_came_with_the_program;
static bool came_before_libomps_start;

// A library that dlopen is loading is not yet among the program's, even with RTLD_GLOBAL.
__attribute__((constructor)) static void note_arrival(void) {
  ferry_came_with_the_program = dlsym(dlopen(NULL, RTLD_LAZY), "__tgt_target_nowait_query");
  (void)dlerror();
  came_before_libomps_start = __kmpc_global_num_threads(&ferry_nowhere) == 0;
}

// Returns NAME=value for a variable NAME_ALL, whose form libomp does not know, unless NAME is set.
static char *plain_form(const char *variable) {
  static const char suffix[] = "_ALL=";
  const char *end = strstr(variable, suffix), *value = end ? end + strlen(suffix) : "";
  if (strncmp(variable, "OMP_", strlen("OMP_")) != 0 || !*value || strchr(variable, '=') != value - 1) return NULL;
  char *plain;
  if (asprintf(&plain, "%.*s=%s", (int)(end - variable), variable, value) < 0) ferry_die("out of host memory");
  plain[end - variable] = 0;
  bool is_set = getenv(plain);
  plain[end - variable] = '=';
  if (!is_set) return plain;
  free(plain);
  return NULL;
}

// The plain forms are in the environment only while libomp starts, so the program and its children never see them.
static void connect_with_plain_forms(void *tool, size_t first) {
  char *plain = NULL;
  while (environ && environ[first] && !(plain = plain_form(environ[first]))) first++;
  if (!plain) {
    ompt_libomp_connect(tool);
    __kmpc_get_target_offload();
    return;
  }
  char *value = strchr(plain, '=');
  *value++ = 0;
  setenv(plain, value, false);
  connect_with_plain_forms(tool, first + 1);
  unsetenv(plain);
  free(plain);
}

bool ferry_start_libomp(void *tool) {
  connect_with_plain_forms(tool, 0);
  if (ferry_came_with_the_program) return true;
  int (*count_devices)(void) = dlvsym(RTLD_DEFAULT, "omp_get_num_devices", "OMP_4.0");  // libomp's own
  if (count_devices) count_devices();
  return came_before_libomps_start && ferry_is_seen_by_libomp;
}
