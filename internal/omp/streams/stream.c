// Streams, and the threads that use them.
#include <stdlib.h>

#include "graph.h"

FERRY_THREAD_LOCAL struct submitter ferry_submitter;

struct ferry_stream *ferry_new_stream(void) {
  struct ferry_stream *stream = ferry_allocate(sizeof *stream);
  *stream = (struct ferry_stream){.tail = ferry_join(NULL, 0), .holders = 1};
  return stream;
}

static void free_locked(struct ferry_stream *stream) {
  ferry_drop_locked(stream->tail);
  free(stream);
}

static void drop_stream(struct ferry_stream *stream) {
  if (!stream || --stream->holders > 0) return;
  ferry_lock_graph();
  free_locked(stream);
  ferry_unlock_graph();
}

void ferry_end_stream(struct ferry_stream *stream) {
  if (ferry_submitter.stream == stream) ferry_switch_stream(NULL);
  ferry_lock_graph();
  stream->is_destroyed = true;
  if (--stream->holders == 0) free_locked(stream);
  ferry_unlock_graph();
}

void ferry_clear_submitter(void) {
  struct submitter old = ferry_submitter;
  ferry_submitter = (struct submitter){0};
  drop_stream(old.stream);
  if (!old.unawaited) return;
  ferry_lock_graph();
  ferry_close_locked(old.unawaited);
  ferry_drop_locked(old.unawaited);
  ferry_unlock_graph();
}

static pthread_key_t end_key;

static void clear_at_thread_end(void *unused) { ferry_clear_submitter(); }

static void make_end_key(void) {
  if (pthread_key_create(&end_key, clear_at_thread_end)) ferry_die("the process has no thread-specific key left");
}

static void meet_submitter(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  ferry_submitter.is_known = true;
  if (ferry_graph_depth > 0) {  // it is a job
    ferry_note_worker_in_libomp();
    return;
  }
  ferry_note_programs_thread();
  pthread_once(&once, make_end_key);
  pthread_setspecific(end_key, &ferry_submitter);
}

struct ferry_stream *ferry_switch_stream(struct ferry_stream *stream) {
  struct ferry_stream *previous = ferry_submitter.stream;
  if (stream && !ferry_submitter.is_known) meet_submitter();
  if (stream) stream->holders++;
  ferry_submitter.stream = stream;
  drop_stream(previous);
  return previous;  // NOLINT(clang-analyzer-unix.Malloc): it is freed only if the program has destroyed it
}

struct ferry_future *ferry_hold_tail(struct ferry_stream *stream) {
  ferry_lock_graph();
  struct ferry_future *tail = hold_locked(stream->tail);
  ferry_unlock_graph();
  return tail;
}

static void replace_tail_locked(struct ferry_stream *stream, struct ferry_future *open) {
  ferry_order_locked(stream->tail, open);
  ferry_drop_locked(stream->tail);
  stream->tail = open;
}

void ferry_extend_tail(struct ferry_stream *stream, struct ferry_future *future) {
  struct ferry_future *join = ferry_open_future(sizeof *join);
  ferry_lock_graph();
  ferry_order_locked(future, join);
  replace_tail_locked(stream, join);
  ferry_close_locked(join);
  ferry_unlock_graph();
}

void ferry_append_locked(struct ferry_stream *stream, struct ferry_future *directive) {
  if (stream->is_destroyed) ferry_die("a thread has deferred a directive to a stream that another has destroyed");
  stream->holders++;
  stream->given++;
  replace_tail_locked(stream, hold_locked(directive));
  if (!ferry_submitter.unawaited) ferry_submitter.unawaited = ferry_open_future(sizeof(struct ferry_future));
  ferry_order_locked(directive, ferry_submitter.unawaited);
}

void ferry_note_end_locked(struct ferry_stream *stream) {
  stream->ended++;
  if (--stream->holders == 0) free_locked(stream);
}

// A stream that stands still may be waiting for this very thread, so each pause takes a directive that has ended.
bool ferry_is_due_to_pause_locked(struct ferry_stream *stream) {
  enum { FAR_AHEAD = 1 << 14 };
  if (stream->given - stream->ended < FAR_AHEAD || stream->ended == stream->ended_at_last_pause) return false;
  stream->ended_at_last_pause = stream->ended;
  return true;
}

void ferry_await_own(void) {
  struct ferry_future *unawaited = ferry_submitter.unawaited;
  ferry_submitter.unawaited = NULL;
  ferry_finish_open(unawaited);
}
