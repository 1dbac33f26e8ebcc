// Binds an image's imports.
#include <dlfcn.h>
#include <string.h>

#include "libomp.h"

static const struct routine *const lists[] = {ferry_league_routines, ferry_team_routines,  ferry_loop_routines,
                                              ferry_sync_routines,   ferry_query_routines, ferry_memory_routines,
                                              ferry_flang_routines};

// A library's function may be called by kernels on either runtime, so the choice is made at each call.
// Switch n jumps to the first of its two targets in one of ferry's tasks, and otherwise to the second.
enum { SWITCHES = 160, SWITCH_BYTES = 32 };
const void *ferry_targets[SWITCHES][2];
extern const char ferry_switches[SWITCHES][SWITCH_BYTES] __attribute__((visibility("hidden")));

// Function n of this table returns n.
extern const char ferry_constants[FERRY_MAX_DEVICES][8] __attribute__((visibility("hidden")));

__asm__(
    "  .text\n"
    "  .balign 32\n"
    "  .type ferry_switches, @function\n"
    "ferry_switches:\n"
    "  .cfi_startproc\n"
    "  .set n, 0\n"
    "  .rept 160\n"
    "  mov ferry_task@gottpoff(%rip), %r11\n"
    "  cmpq $0, %fs:(%r11)\n"
    "  je 1f\n"
    "  jmp *ferry_targets + 16 * n(%rip)\n"
    "1:jmp *ferry_targets + 16 * n + 8(%rip)\n"
    "  .balign 32\n"
    "  .set n, n + 1\n"
    "  .endr\n"
    "  .size ferry_switches, .-ferry_switches\n"
    "ferry_constants:\n"
    "  .set n, 0\n"
    "  .rept 256\n"
    "  mov $n, %eax\n"
    "  ret\n"
    "  .balign 8\n"
    "  .set n, n + 1\n"
    "  .endr\n"
    "  .cfi_endproc\n");

// Returns the routine with the given number among all of them, or null.
static const struct routine *routine_at(size_t number) {
  for (size_t i = 0; i < COUNT(lists); i++)
    for (const struct routine *routine = lists[i]; routine->name; routine++)
      if (number-- == 0) return routine;
  return NULL;
}

void ferry_use_libomp(void *library) {
  const struct routine *routine;
  for (size_t n = 0; (routine = routine_at(n)); n++) {
    if (n == SWITCHES) ferry_die("the kernels' runtime has more routines than switches");
    if (routine->place != IN_OWN_TASK) continue;
    const void *libomps = dlsym(library, routine->name);
    ferry_targets[n][0] = routine->code, ferry_targets[n][1] = libomps ? libomps : routine->code;
  }
#define LOOK_UP(RESULT, NAME, ...) ferry_libomp.NAME = dlsym(library, #NAME);
  LIBOMP_ROUTINES(LOOK_UP)
  ferry_libomp.omp_default_mem_space = dlsym(library, "omp_default_mem_space");
  (void)dlerror();  // an older libomp lacks a few
  // It starts now, as later it could wait for the dynamic loader while a library's constructor waits for it.
  if (ferry_libomp.__kmpc_global_thread_num) ferry_libomp.__kmpc_global_thread_num(&ferry_nowhere);
}

struct ferry_binding ferry_bind_routine(const char *name, int device) {
  if (!strcmp(name, "omp_get_device_num") || !strcmp(name, "omp_get_default_device"))
    return (struct ferry_binding){(uintptr_t)ferry_constants[device], 0};
  if (!strcmp(name, "omp_is_initial_device") || !strcmp(name, "omp_set_default_device"))
    return (struct ferry_binding){(uintptr_t)ferry_constants[0], 0};
  size_t n = 0;
  for (size_t i = 0; i < COUNT(lists); i++)
    for (const struct routine *routine = lists[i]; routine->name; routine++, n++) {
      if (strcmp(name, routine->name) != 0) continue;
      const void *code = routine->place == ANYWHERE ? routine->code : ferry_switches[n];
      return (struct ferry_binding){(uintptr_t)code, routine->traits | FERRY_USES_OPENMP};
    }
  return (struct ferry_binding){0, 0};
}
