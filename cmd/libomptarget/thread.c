// go:build linux && amd64

// The state that the shim keeps for each of the program's threads.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "_cgo_export.h"
#include "libomp.h"

_Thread_local struct ferry_thread *ferry_self;

// It is defined apart from its users, where the compiler would see the zeros.
const struct ferry_call ferry_blank_call;

// A thread that ends leaves its state, and with it its streams, to the next new one.
// The list of states only grows, so it needs no lock.
static _Atomic(struct ferry_thread *) states;
static _Atomic uint64_t thread_count;
static pthread_key_t exit_key;

static void leave(void *state) {
  struct ferry_thread *thread = state;
  ferry_self = NULL;
  thread->idle = true;
}

static void forget_in_child(void) { ferry_self = NULL; }

__attribute__((constructor)) static void watch_threads(void) {
  pthread_atfork(NULL, NULL, forget_in_child);
  if (pthread_key_create(&exit_key, leave)) ferry_die("the process has no thread-specific key left");
}

static struct ferry_thread *take_state(void) {
  struct ferry_thread *thread = states;
  for (; thread; thread = thread->next)
    if (thread->idle && atomic_exchange(&thread->idle, false)) return thread;
  thread = ferry_allocate(sizeof *thread);
  *thread = (struct ferry_thread){.number = thread_count++};
  while (!atomic_compare_exchange_weak(&states, &thread->next, thread)) continue;
  return thread;
}

// libomp gives a new thread what an ended one has left, under a lock that ThreadSanitizer cannot see.
static void join_libomp_in_sight(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  omp_get_default_device();
  pthread_mutex_unlock(&lock);
}

struct ferry_thread *ferry_adopt(void) {
  if (ferry_forked)
    ferry_die(
        "a forked child cannot offload once its parent has used a device: fork earlier, or call exec in the child");
  if (ferry_libomp_has_started) ferry_core_count();  // for Go's threads, as this one may be bound
  if (ferry_libomp_has_started && ferry_races_are_watched()) join_libomp_in_sight();
  ferry_bind_thread(ferryBind);
  ferry_self = take_state();
  pthread_setspecific(exit_key, ferry_self);
  if (!ferry_has_registered) ferry_register_waiting();
  return ferry_self;
}

// The thread's own streams are in the middle of an operation.
static void step_inside(struct ferry_thread *thread, bool serves_callback) {
  if (!thread->inner) thread->inner = take_state();
  ferry_self = thread->inner;
  ferry_self->serves_callback = serves_callback;
}

uintptr_t ferry_call_tool(uintptr_t function, const uint64_t *args, size_t count) {
  struct ferry_thread *thread = ferry_enter();
  step_inside(thread, true);
  ferry_order_with_go();
  uintptr_t result = ferry_call_past_go(function, (uintptr_t)args, count, ferry_call_words);
  ferry_order_with_go();
  ferry_self = thread;
  return result;
}

void ferry_call_out(void (*work)(void *), void *argument) {
  struct ferry_thread *thread = ferry_self;  // one of Go's has none
  if (thread) step_inside(thread, thread->serves_callback);
  ferry_order_with_go();
  work(argument);
  ferry_order_with_go();
  if (thread) ferry_self = thread;
}
