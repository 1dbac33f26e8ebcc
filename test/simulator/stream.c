// Streams and events. A destroyed one is marked and never freed, so that a later use shows.
#include <unistd.h>

#include "simulator.h"

struct CUstream_st {
  CUcontext context;
  atomic_bool destroyed;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  struct work *first, **last;
  long issued, ended;
};

struct point {
  CUstream stream;
  long position;
};

struct CUevent_st {
  CUcontext context;
  atomic_bool destroyed;
  pthread_mutex_t lock;
  struct point point;
};

#define IS_LIVE(HANDLE) ((HANDLE) && !(HANDLE)->destroyed && (HANDLE)->context == current)

static void *run_stream(void *argument) {
  CUstream s = argument;
  pthread_mutex_lock(&s->lock);
  while (s->first || !s->destroyed) {
    if (!s->first) {
      pthread_cond_wait(&s->changed, &s->lock);
      pthread_mutex_unlock(&s->lock);
      usleep(1);  // whoever forgets to wait gets there first
      pthread_mutex_lock(&s->lock);
      continue;
    }
    struct work *work = s->first;
    if (!(s->first = work->next)) s->last = &s->first;
    pthread_mutex_unlock(&s->lock);
    if (!s->context->fault) work->run(work);
    free(work);
    pthread_mutex_lock(&s->lock);
    s->ended++;
    pthread_cond_broadcast(&s->changed);
  }
  pthread_mutex_unlock(&s->lock);
  return NULL;
}

CUresult enqueue(CUstream s, struct work *work, const char *function) {
  if (!IS_LIVE(s)) return free(work), refuse(CUDA_ERROR_INVALID_HANDLE, function, "the stream is the context's");
  work->context = current, work->next = NULL;
  pthread_mutex_lock(&s->lock);
  *s->last = work, s->last = &work->next, s->issued++;
  pthread_cond_broadcast(&s->changed);
  pthread_mutex_unlock(&s->lock);
  return CUDA_SUCCESS;
}

static struct point end_of(CUstream s) {
  pthread_mutex_lock(&s->lock);
  struct point end = {s, s->issued};
  pthread_mutex_unlock(&s->lock);
  return end;
}

static CUresult reach(struct point p, bool waits) {
  if (!p.stream) return CUDA_SUCCESS;
  pthread_mutex_lock(&p.stream->lock);
  while (waits && p.stream->ended < p.position) pthread_cond_wait(&p.stream->changed, &p.stream->lock);
  bool reached = p.stream->ended >= p.position;
  pthread_mutex_unlock(&p.stream->lock);
  return reached ? p.stream->context->fault : CUDA_ERROR_NOT_READY;
}

void await_stream(CUstream s) {
  if (IS_LIVE(s)) reach(end_of(s), true);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(flags == CU_STREAM_NON_BLOCKING, INVALID_VALUE);
  CUstream s = *stream = calloc(1, sizeof *s);
  s->context = current, s->last = &s->first;
  pthread_t thread;
  if (pthread_create(&thread, NULL, run_stream, s)) return CUDA_ERROR_OUT_OF_MEMORY;
  return pthread_detach(thread), CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream s) {
  ENTER();
  REQUIRE(s && !s->destroyed, INVALID_HANDLE);
  pthread_mutex_lock(&s->lock);
  s->destroyed = true;
  pthread_cond_broadcast(&s->changed);
  pthread_mutex_unlock(&s->lock);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER_CONTEXT();
  REQUIRE(IS_LIVE(stream), INVALID_HANDLE);
  return reach(end_of(stream), true);
}

CUresult cuStreamQuery(CUstream stream) {
  ENTER();
  REQUIRE(stream && !stream->destroyed, INVALID_HANDLE);
  return reach(end_of(stream), false);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(!(flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)), INVALID_VALUE);
  *event = calloc(1, sizeof **event);
  return (*event)->context = current, CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  ENTER();
  REQUIRE(event && !atomic_exchange(&event->destroyed, true), INVALID_HANDLE);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER_CONTEXT();
  REQUIRE(IS_LIVE(event) && IS_LIVE(stream), INVALID_HANDLE);
  pthread_mutex_lock(&event->lock);
  event->point = end_of(stream);
  return pthread_mutex_unlock(&event->lock), CUDA_SUCCESS;
}

static struct point point_of(CUevent event) {
  pthread_mutex_lock(&event->lock);
  struct point point = event->point;
  return pthread_mutex_unlock(&event->lock), point;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER_CONTEXT();
  REQUIRE(IS_LIVE(event), INVALID_HANDLE);
  return reach(point_of(event), true);
}

struct host_call {
  struct work work;
  CUhostFn function;
  void *data;
};

static void run_host_call(struct work *work) {
  struct host_call *call = (struct host_call *)work;
  call->function(call->data);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
  ENTER_CONTEXT();
  struct host_call *call = malloc(sizeof *call);
  *call = (struct host_call){{.run = run_host_call}, function, data};
  return enqueue(stream, &call->work, __func__);
}

struct wait {
  struct work work;
  struct point point;
};

static void run_wait(struct work *work) { reach(((struct wait *)work)->point, true); }

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(event && !event->destroyed, INVALID_HANDLE);
  struct wait *wait = malloc(sizeof *wait);
  *wait = (struct wait){{.run = run_wait}, point_of(event)};
  return enqueue(stream, &wait->work, __func__);
}
