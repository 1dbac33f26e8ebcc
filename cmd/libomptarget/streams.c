// go:build linux && amd64

// The entry points of ferry.h.
#include "../../include/ferry.h"
#include "libomp.h"
#include "shim.h"

static void refuse_in_child(const char *routine) {
  if (ferry_forked) ferry_die("%s: a forked child cannot use streams once its parent has used a device", routine);
}

static void require(const char *routine, const void *argument, const char *name) {
  refuse_in_child(routine);
  if (!argument) ferry_die("%s: the %s is null", routine, name);
}

#define REQUIRE(ARGUMENT) require(__func__, ARGUMENT, #ARGUMENT)

// This counts as the use of a device. Left to a worker, that could come in the middle of exit.
static void start(const char *routine) {
  refuse_in_child(routine);
  __tgt_rtl_init();
  ferry_enter();
  if (ferry_exit_unwatched) ferry_watch_exit();
  ferry_rebind_linked_files();  // any of them may have a wait, or a directive that is built for the host alone
  ferry_prepare_streams();
}

ferry_stream *ferry_stream_create(void) {
  start(__func__);
  return ferry_new_stream();
}

void ferry_stream_destroy(ferry_stream *stream) {
  if (stream && !ferry_forked) ferry_end_stream(stream);
}

ferry_stream *ferry_stream_use(ferry_stream *stream) {
  if (stream) start(__func__);
  return ferry_switch_stream(stream);
}

ferry_future *ferry_stream_future(ferry_stream *stream) {
  REQUIRE(stream);
  return ferry_hold_tail(stream);
}

void ferry_stream_after(ferry_stream *stream, ferry_future *future) {
  REQUIRE(stream), REQUIRE(future);
  ferry_extend_tail(stream, future);
}

int ferry_future_poll(ferry_future *future) {
  REQUIRE(future);
  return ferry_has_ended(future);
}

void ferry_future_wait(ferry_future *future) {
  REQUIRE(future);
  ferry_await(future);
}

void ferry_future_on_done(ferry_future *future, void (*callback)(void *), void *data) {
  REQUIRE(future), REQUIRE(callback);
  ferry_call_after(future, callback, data);
}

ferry_future *ferry_future_join(ferry_future *const *futures, size_t count) {
  if (count == 0) start(__func__);  // it may be the first call of all
  if (count > 0) require(__func__, futures, "list");
  for (size_t i = 0; i < count; i++)
    if (!futures[i]) ferry_die("%s: future %zu of the list is null", __func__, i);
  return ferry_join(futures, count);
}

void ferry_future_release(ferry_future *future) {
  if (future && !ferry_forked) ferry_drop(future);
}
