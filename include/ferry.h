// Streams and futures for OpenMP's nowait directives. docs/streams.md is the manual.
//
//   ferry_stream *previous = ferry_stream_use(stream);
//   #pragma omp target nowait
//   ...
//   ferry_stream_use(previous);
//   ferry_future *done = ferry_stream_future(stream);
//
// Any thread of the host may make these calls, OpenMP's or not, and several may use one stream or future at once.
// Only ferry_future_wait waits for a directive. None may be called on a device or in a signal handler.
// No call returns an error: a null argument where none is allowed, or a lack of memory, aborts with a message.
#ifndef FERRY_H
#define FERRY_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// Runs the directives that it is given one after another, on ferry's threads. Different streams overlap.
// It has no thread and no device of its own, and is cheap enough to make for one task.
typedef struct ferry_stream ferry_stream;

// Stands for some directives, and ends when they all have: their data is copied back, and their firstprivate objects
// are destroyed. It stays valid until it is released, also after its stream is destroyed.
typedef struct ferry_future ferry_future;

// Returns a new stream, which the caller must destroy.
ferry_stream *ferry_stream_create(void);

// Gives a stream up, or does nothing for null. The directives that it has been given still run.
// If the calling thread uses it, that thread goes back to plain OpenMP.
void ferry_stream_destroy(ferry_stream *stream);

// Directs what the calling thread defers from now on to a stream: target, target enter data, target exit data and
// target update with nowait, and the omp_target_*_async routines. Null goes back to plain OpenMP, as a thread starts.
// Returns the stream that the thread has used until now, or null.
ferry_stream *ferry_stream_use(ferry_stream *stream);

// Returns a future for all that a stream has been given so far, by any thread and by ferry_stream_after.
// The caller must release it.
ferry_future *ferry_stream_future(ferry_stream *stream);

// Makes what a stream is given from now on wait for a future. The caller may release the future at once.
void ferry_stream_after(ferry_stream *stream, ferry_future *future);

// Returns 1 if a future has ended, and otherwise 0. After a 1 the caller sees what its directives wrote.
int ferry_future_poll(ferry_future *future);

// Blocks until a future has ended. Its callbacks may still be to come.
void ferry_future_wait(ferry_future *future);

// Has callback(data) called once, after a future has ended. The caller may release the future at once.
//
// The callback runs on one of ferry's threads, and never within this call, even if the future has already ended.
// A future may have many, which run in any order, at the same time as each other and as later directives.
// Each starts with no stream in use. It may submit directives and make any call of this header, but it keeps a thread
// for as long as it blocks. It must return, and not throw.
void ferry_future_on_done(ferry_future *future, void (*callback)(void *data), void *data);

// Returns a future that ends when count others have, or at once for none. The caller must release it, and may release
// the others at once.
ferry_future *ferry_future_join(ferry_future *const *futures, size_t count);

// Gives a future up, or does nothing for null. That cancels no directive and no callback.
// Two calls may return the same pointer, which is then released twice.
void ferry_future_release(ferry_future *future);

#ifdef __cplusplus
}
#endif

#endif
