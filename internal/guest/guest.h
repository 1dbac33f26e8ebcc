// What the shim calls to keep Go out of the program's sight.
#pragma once

#include <signal.h>

#include "../workers/workers.h"

#pragma GCC visibility push(hidden)

// True in the child of a process that had threads of ferry's, which the child lacks.
extern bool ferry_forked;

// Makes a thread's first call into Go, and undoes what Go does to its signals. The very first starts Go.
void ferry_bind_thread(void (*first_call)(void));
// Reports whether Go waits for that, as it does only with the overlay.
bool ferry_go_starts_late(void);
// Is called by Go once it has started.
void ferry_restore_limits(void);

// Reads the environment as it was at the first call.
const char *ferry_getenv(const char *name);

// While this is true, each call into Go leaves a mark for ferry_call_past_go.
extern bool ferry_marks_calls;
// Calls function(a, b, c) for Go code. To an unwinder the call comes from the C code that has called Go on this thread.
uintptr_t ferry_call_past_go(uintptr_t a, uintptr_t b, uintptr_t c, void *function);

// Runs work with the dynamic loader's lock held.
void ferry_with_loader_lock(void (*work)(uintptr_t), uintptr_t argument);

// Reports whether the process can end while ferry's threads remain.
bool ferry_threads_are_uncounted(void);

// True under AddressSanitizer, ThreadSanitizer or valgrind. sanitizers.c has the rest.
extern bool ferry_is_sanitized;
bool ferry_has_compiled_sanitizer(void), ferry_races_are_watched(void), ferry_is_under_valgrind(void);
void ferry_announce_go_memory(void *begin, size_t size);
// Is called wherever a thread passes between Go and the program's code.
void ferry_order_with_go(void);
// These are the methods of platform.Sanitizer.
uintptr_t ferry_watched_alloc(size_t size, size_t align);
void ferry_watched_free(uintptr_t block);
void ferry_watched_copy(uintptr_t to, uintptr_t from, size_t size);
void ferry_watched_fill(uintptr_t to, int value, size_t size);
void ferry_forbid(uintptr_t begin, size_t size);

// These are the trials of techniques.go.
bool ferry_handlers_are_untouched(void), ferry_remembers_stack(void), ferry_is_in_sight(void);
bool ferry_loader_lock_holds(void);

// In the library, plain sigaction changes nothing.
int ferry_sigaction(int signal, const struct sigaction *action, struct sigaction *old) __asm__("__real_sigaction");
// And plain pthread_getattr_np serves only Go.
int ferry_get_thread_attributes(pthread_t thread, pthread_attr_t *attributes) __asm__("__real_pthread_getattr_np");

#pragma GCC visibility pop
