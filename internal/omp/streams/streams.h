// What the shim calls of streams and futures. It has checked the arguments; ferry.h says what they mean.
#pragma once

#include "../nowait/nowait.h"

#pragma GCC visibility push(hidden)

struct ferry_stream;
struct ferry_future;

// Must come before any call of the next two groups. It may be repeated.
void ferry_prepare_streams(void);

struct ferry_stream *ferry_new_stream(void);
void ferry_end_stream(struct ferry_stream *);
struct ferry_stream *ferry_switch_stream(struct ferry_stream *);
struct ferry_future *ferry_hold_tail(struct ferry_stream *);
void ferry_extend_tail(struct ferry_stream *, struct ferry_future *);

bool ferry_has_ended(struct ferry_future *);
void ferry_await(struct ferry_future *);
void ferry_call_after(struct ferry_future *, void (*callback)(void *), void *data);
struct ferry_future *ferry_join(struct ferry_future *const *, size_t count);
void ferry_drop(struct ferry_future *);

// Streams come first for some of libomp's tasking routines. This tells them whom to pass the other calls to: what
// plain_routine returns for a name, or libomp if that is null.
void ferry_put_streams_before(const void *(*plain_routine)(const char *name));
// Returns what a program calls in place of one of those routines, or null.
const void *ferry_streams_routine(const char *name);

// These two stand for __kmpc_omp_target_task_alloc and __kmpc_omp_task_with_deps.
struct task *ferry_route_directive(void *ident, int32_t thread, int32_t flags, size_t size, size_t shareds_size,
                                   task_entry *entry, int64_t device);
int32_t ferry_route_task(void *ident, int32_t thread, struct task *, int32_t count, struct dependence *list,
                         int32_t noalias_count, struct dependence *noalias);

// Blocks until the streamed directives have ended that a task of this thread with such dependences would follow.
void ferry_await_streamed(int32_t count, const struct dependence *list);

#pragma GCC visibility pop
