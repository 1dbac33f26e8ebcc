// What the shim and Go call of the watcher. Nothing here runs unless ferry check or ferry profile is on.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

// True under ferry check, whose directives then go through ferry_watch_directive.
extern bool ferry_is_watching;
int ferry_watch_directive(int (*run)(void *), void *call);
// A handler of the program's that interrupts the checker cannot call exit, which needs that. So handlers wait while a
// thread is in Go. The first returns what to pass to the second.
uint64_t ferry_defer_handlers(void);
void ferry_admit_handlers(uint64_t deferred);

// Catches the signals that would end the program, but for those that it handles or ignores itself.
void ferry_catch_signals(void);
// From now on a sighting, such as that of one of those, waits for ferry_end_sighting.
void ferry_start_sightings(void);

// Mirrors check.Sight.
enum ferry_sight { FERRY_SEES_NOTHING, FERRY_SEES_DEVICES, FERRY_SEES_HOST, FERRY_SEES_HEAP };
enum ferry_sight ferry_sight(void);

// Mirrors check.SightingKind.
enum ferry_sighting_kind {
  FERRY_READS_STALE,
  FERRY_READS_UNFILLED,
  FERRY_LEAVES_BLOCK,
  FERRY_FOLLOWS_POINTER,
  FERRY_HOST_READS_OLD,
  FERRY_HOST_READS_UNFILLED,
  FERRY_HOST_FREES,
  FERRY_CRASHES,
  FERRY_OVERFLOWS_STACK,
  FERRY_ABORTS,
  FERRY_IS_KILLED,
};

enum { FERRY_SIGHTED_FRAMES = 64 };

struct ferry_sighting {
  enum ferry_sighting_kind kind;
  uint64_t watch;
  uintptr_t address;
  uintptr_t element;  // where the scalar that holds that address starts, if the access shows it
  bool is_fatal;
  int thread, depth;
  void *returns[FERRY_SIGHTED_FRAMES];
};

// The thread that has made a sighting waits between these two calls. If its fault is cured, it tries again.
const struct ferry_sighting *ferry_await_sighting(void);
void ferry_end_sighting(bool is_cured);
// Waits until the mistakes that threads have made so far have been dealt with.
void ferry_await_reports(void);
// Returns that thread to the one that deals with its sighting, and to any other itself.
int ferry_thread_at_fault(void);

enum ferry_role { FERRY_HOST_SIDE, FERRY_DEVICE_SIDE, FERRY_POINTEE };

// Mirrors check.PageState.
struct ferry_page_state {
  bool is_closed, was_touched, admits_reads;
};

// A set of threads: 0, the only one, or a mark for several.
typedef uintptr_t ferry_threads;

// A range of memory whose pages may be closed.
struct ferry_side {
  uintptr_t begin, end;
  struct ferry_page_state *states;
  // While steps last, a page closes again after each access. While touches last, its first access is still seen.
  long steps, touches;
  long writes;   // steps on pages that admit reads
  bool is_lost;  // the memory has been freed, or is no longer plain

  ferry_threads writers;  // those that have been seen to write since a page last closed
  enum ferry_role role;
  struct ferry_watch *watch;
  struct claim *claims;  // one for each page, or null while the side is in no list
  struct ferry_side *next, *previous;
};

// The two copies of a mapping, and what check.mirror knows of them. A pointee has only a host side.
struct ferry_watch {
  uint64_t id;
  struct ferry_side host, device;
  uintptr_t data, size;  // the device's copy, around which the device side may have guard zones
  uintptr_t on_device, on_host, stale;
  bool has_unfilled_host, is_dropped, watches_guards, is_own_memory;
  uintptr_t code_begin, code_end;  // the kernel's image, for a pointee
};

struct ferry_watch *ferry_new_watch(uint64_t id);
void ferry_end_watch(struct ferry_watch *);
// These put a side into the pages' lists, with every page open, and take it out.
bool ferry_attach_side(struct ferry_watch *, struct ferry_side *, enum ferry_role);
void ferry_detach_side(struct ferry_side *);
// Closes the pages of a range, and reports whether it could.
bool ferry_close_side(struct ferry_side *, uintptr_t begin, uintptr_t end);
// Opens them, as nothing there is suspect.
void ferry_clear_side(struct ferry_side *, uintptr_t begin, uintptr_t end);
// Makes a watch go on after its mapping has ended, with a copy of what the device had.
void ferry_drop_watch(struct ferry_watch *, uintptr_t copy);
// Lists the ids of the mappings with host memory in a range.
size_t ferry_find_watches(uintptr_t begin, uintptr_t end, uint64_t *ids, size_t room);

// Keeps a range open for a while. If the first returns false, there is nothing to release.
bool ferry_hold(uintptr_t begin, uintptr_t end);
void ferry_release(uintptr_t begin, uintptr_t end);

// The count of faults on closed pages. From the limit on, no page closes again after an access.
uint64_t ferry_count_faults(void);
// Returns the nanoseconds that they have taken, from the start of the handler to the end of the step.
uint64_t ferry_time_faults(void);
// Returns the part of that in which their threads had a core.
uint64_t ferry_time_work_of_faults(void);
void ferry_limit_faults(uint64_t limit);
// Counts the times that suspect pages were opened for good, for lack of steps.
uint64_t ferry_count_abandoned(enum ferry_role);

// Mirrors check.Owner.
enum ferry_owner { FERRY_UNKNOWN, FERRY_ALLOCATED, FERRY_FREED, FERRY_STATIC, FERRY_ON_STACK };

struct ferry_storage {
  enum ferry_owner owner;
  uintptr_t begin, end;
};

// Describes the host's storage at an address. Of a stack or of static data, it gives the part from the address on.
struct ferry_storage ferry_storage_at(uintptr_t address, bool may_be_freed);
// Lists the offsets of the words that may point into the host's storage, or between two addresses of devices.
size_t ferry_find_pointers(uintptr_t begin, uintptr_t end, uintptr_t lowest_block, uintptr_t highest_block,
                           uint64_t *offsets, size_t room);

// These bracket device code. What is allocated meanwhile, by any thread, counts as a device's.
void ferry_begin_device_code(bool is_followed, bool has_pointees);
void ferry_end_device_code(void);
// Returns the file that holds some code.
struct ferry_storage ferry_code_around(uintptr_t address);

#pragma GCC visibility pop
