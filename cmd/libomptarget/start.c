// go:build linux && amd64

// What happens at the first registration, all without Go.
#include <ctype.h>
#include <pthread.h>
#include <string.h>

#include "../../internal/tools/watch/watch.h"
#include "_cgo_export.h"
#include "libomp.h"
#include "tool.h"

_Atomic bool ferry_libomp_has_started;

// libomp's lookup routine, from the start of a tool until Go has it.
static _Atomic(void *) tools_lookup;
static _Atomic bool go_has_tool;

static int start_tool(void *lookup, int initial_device, void *data) {
  tools_lookup = lookup;
  ferry_follow_tasks(lookup);
  ferry_marks_calls = true;  // a tool may unwind the stack from a callback
  return 1;
}

void ferry_announce_tool(void) {
  void *lookup = atomic_exchange(&tools_lookup, NULL);
  if (lookup) ferryStartTool((uintptr_t)lookup), go_has_tool = true;
}

static void stop_tool(void *data) {
  tools_lookup = NULL;
  if (go_has_tool && !ferry_forked) ferry_enter(), ferryStopTool();
}

// Reads a word as package settings does, which later warns of a malformed one.
static bool is_set_to(const char *name, const char *word) {
  const char *text = ferry_getenv(name);
  while (text && isspace((unsigned char)*text)) text++;
  if (!text || strncasecmp(text, word, strlen(word)) != 0) return false;
  for (text += strlen(word); isspace((unsigned char)*text);) text++;
  return !*text;
}

bool ferry_is_set(const char *name) {
  const char *text = ferry_getenv(name);
  return text && *text;
}

static void start(void) {
  static struct {
    int (*start)(void *, int, void *);
    void (*stop)(void *);
    uint64_t data;
  } tool = {start_tool, stop_tool, 0};
  ferry_start_timeline();
  bool libomp_defers = is_set_to("FERRY_NOWAIT", "libomp");  // this fixes the settings, before libomp's start adds some
  bool is_polled = ferry_start_libomp(&tool);                // calls start_tool now, if a tool is loaded
  // A tool expects libomp's own tasks, and a cancelled task would never tell ferry that it has ended.
  // ThreadSanitizer follows only those too, and a leak check would blame what libomp keeps for ferry's workers.
  libomp_defers |= ferry_has_compiled_sanitizer();
  if (is_polled && !tools_lookup && !omp_get_cancellation() && !libomp_defers)
    ferry_take_over_nowait(!ferry_is_sanitized);
  ferry_put_streams_before(ferry_plain_routine);
  ferry_libomp_has_started = true;
  if (ferry_is_set("_FERRY_CHECK_DIR") || ferry_is_set("_FERRY_PROFILE_DIR")) ferry_keep_stacks();
  // MPI_Init, for one, takes the signals that have no handler yet.
  if (ferry_is_watching || ferry_is_set("_FERRY_PROFILE_DIR") || ferry_is_set("LIBOMPTARGET_PROFILE"))
    ferry_catch_signals();
}

void __tgt_rtl_init(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!ferry_forked) pthread_once(&once, start);
}
