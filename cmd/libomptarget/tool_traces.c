// go:build linux && amd64

// The routines with which an OMPT tool traces a device. Package ompt has the state, and writes the records.
#include <string.h>
#include <time.h>

#include "_cgo_export.h"
#include "libomp.h"
#include "tool.h"

enum { SET_ERROR, SET_NEVER };
enum { OMPT_RECORD = 1, INVALID_RECORD = 3 };

// A forked child has no devices, and its parent has their records.
static bool reaches_go(void) { return !ferry_forked && ferry_enter(); }

static int set_trace(uintptr_t device, unsigned enables, unsigned kind) {
  return reaches_go() ? ferrySetTrace(device, enables != 0, kind) : SET_ERROR;
}

static int start_trace(uintptr_t device, uintptr_t request, uintptr_t complete) {
  return reaches_go() && ferryStartTrace(device, request, complete);
}

static int pause_trace(uintptr_t device, int pauses) { return reaches_go() && ferryPauseTrace(device, pauses != 0); }
static int flush_trace(uintptr_t device) { return reaches_go() && ferryFlushTrace(device); }
static int stop_trace(uintptr_t device) { return reaches_go() && ferryStopTrace(device); }
static int count_processors(uintptr_t device) { return reaches_go() ? ferryProcessors(device) : 0; }

// A cursor is the address of a record, or 0 in an empty buffer.
static int advance_cursor(uintptr_t device, uintptr_t buffer, size_t size, uintptr_t current, uintptr_t *next) {
  bool has_next = current >= buffer && current - buffer + 2UL * FERRY_RECORD_SIZE <= size;
  if (has_next) *next = current + FERRY_RECORD_SIZE;
  return has_next;
}

static int type_of_record(uintptr_t buffer, uintptr_t cursor) { return cursor ? OMPT_RECORD : INVALID_RECORD; }
static uintptr_t record_at(uintptr_t buffer, uintptr_t cursor) { return cursor; }

static void suggest_buffers(uintptr_t device, int *most_at_once, size_t *size) {
  enum { RECORDS = 1024 };
  *most_at_once = 1, *size = (size_t)RECORDS * FERRY_RECORD_SIZE;
}

// There are no records in a driver's own format.
static int set_native_trace(void) { return SET_NEVER; }
static void *native_record(void) { return NULL; }

static const double NANOSECOND = 1e-9;

static uint64_t device_time(uintptr_t device) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1000000000UL + now.tv_nsec;
}

// libomp's omp_get_wtime is the time of day too.
static double translate_time(uintptr_t device, uint64_t time) { return (double)time * NANOSECOND; }

void *ferry_device_lookup(const char *name) {
  static const struct {
    const char *name;
    void *code;
  } routines[] = {
      {"ompt_set_trace_ompt", set_trace},
      {"ompt_start_trace", start_trace},
      {"ompt_pause_trace", pause_trace},
      {"ompt_flush_trace", flush_trace},
      {"ompt_stop_trace", stop_trace},
      {"ompt_get_device_num_procs", count_processors},
      {"ompt_advance_buffer_cursor", advance_cursor},
      {"ompt_get_record_type", type_of_record},
      {"ompt_get_record_ompt", record_at},
      {"ompt_get_buffer_limits", suggest_buffers},
      {"ompt_set_trace_native", set_native_trace},
      {"ompt_get_record_native", native_record},
      {"ompt_get_record_abstract", native_record},
      {"ompt_get_device_time", device_time},
      {"ompt_translate_time", translate_time},
  };
  for (size_t i = 0; i < sizeof routines / sizeof *routines; i++)
    if (!strcmp(name, routines[i].name)) return routines[i].code;
  return ferry_libomps_lookup(name);
}
