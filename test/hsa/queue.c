// Signals, and the work that waits for them: queues, copies and handlers.
#include "simulator.h"

// One lock guards all signals, so a waiter may destroy one as soon as it has seen it change.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static _Atomic hsa_signal_value_t *value_of(hsa_signal_t signal) { return record(signal.handle); }

// Sets the signal to the value, or adds that if relative. Work may have the null signal.
static void change(hsa_signal_t signal, hsa_signal_value_t value, bool relative) {
  pthread_mutex_lock(&lock);
  if (signal.handle) *value_of(signal) = value + (relative ? *value_of(signal) : 0);
  pthread_cond_broadcast(&changed);
  pthread_mutex_unlock(&lock);
}

static void await_zero(hsa_signal_t signal) {
  pthread_mutex_lock(&lock);
  while (signal.handle && *value_of(signal) != 0) pthread_cond_wait(&changed, &lock);
  pthread_mutex_unlock(&lock);
}

// Gives the thread a copy of the job, which it then owns.
static void *start_thread(void *(*run)(void *), const void *job, size_t size) {
  void *copy = memcpy(malloc(size), job, size);
  pthread_t thread;
  INSIST(pthread_create(&thread, NULL, run, copy) == 0);
  pthread_detach(thread);
  return copy;
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t n, const hsa_agent_t *consumers,
                                   uint64_t attributes, hsa_signal_t *signal) {
  ENTER();
  signal->handle = (uintptr_t)malloc(sizeof value);
  return *value_of(*signal) = value, HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
  ENTER();
  return free(record(signal.handle)), HSA_STATUS_SUCCESS;
}

hsa_signal_value_t hsa_signal_load_scacquire(hsa_signal_t signal) {
  ENTER_WITHOUT_STATUS();
  return *value_of(signal);
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  ENTER_WITHOUT_STATUS();
  change(signal, value, false);
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_store_screlease(signal, value);
}

void hsa_signal_subtract_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  ENTER_WITHOUT_STATUS();
  change(signal, -value, true);
}

// The timeout is only a hint.
hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t value, uint64_t timeout, hsa_wait_state_t state) {
  ENTER_WITHOUT_STATUS();
  INSIST(condition == HSA_SIGNAL_CONDITION_EQ && value == 0);
  return await_zero(signal), 0;
}

struct handler {
  hsa_signal_t signal;
  hsa_amd_signal_handler call;
  void *data;
};

static void *run_handler(void *job) {
  struct handler *h = job;
  do await_zero(h->signal);
  while (h->call(0, h->data));
  return free(h), NULL;
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t condition,
                                          hsa_signal_value_t value, hsa_amd_signal_handler call, void *data) {
  ENTER();
  REQUIRE(condition == HSA_SIGNAL_CONDITION_EQ && value == 0, INVALID_ARGUMENT);
  return start_thread(run_handler, &(struct handler){signal, call, data}, sizeof(struct handler)), HSA_STATUS_SUCCESS;
}

struct copy {
  void *to;
  const void *from;
  size_t size;
  hsa_signal_t after, done;
};

static void *run_copy(void *job) {
  struct copy *c = job;
  await_zero(c->after);
  INSIST(in_live_block(c->to, c->size) && in_live_block(c->from, c->size));  // either may have been freed meanwhile
  memmove(c->to, c->from, c->size);
  change(c->done, -1, true);
  return free(c), NULL;
}

hsa_status_t hsa_amd_memory_async_copy(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent,
                                       size_t size, uint32_t n, const hsa_signal_t *after, hsa_signal_t done) {
  ENTER();
  REQUIRE(in_live_block(to, size) && in_live_block(from, size), INVALID_ARGUMENT);
  REQUIRE(n <= 1, INVALID_ARGUMENT);
  struct copy c = {to, from, size, n ? *after : (hsa_signal_t){0}, done};
  return start_thread(run_copy, &c, sizeof c), HSA_STATUS_SUCCESS;
}

union packet {
  hsa_kernel_dispatch_packet_t dispatch;
  hsa_barrier_and_packet_t barrier;
};

struct queue {
  hsa_queue_t public;
  _Atomic hsa_signal_value_t doorbell, read, written;  // indices of packets
};

static void *serve(void *job) {
  struct queue *q = job;
  for (;;) {
    pthread_mutex_lock(&lock);
    while (q->doorbell < q->read) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    union packet p = ((union packet *)q->public.base_address)[q->read % q->public.size];
    q->read++;
    uint8_t type = p.dispatch.header >> HSA_PACKET_HEADER_TYPE;
    INSIST(type == HSA_PACKET_TYPE_KERNEL_DISPATCH || type == HSA_PACKET_TYPE_BARRIER_AND);
    if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH)
      launch(&p.dispatch);
    else
      for (size_t i = 0; i < sizeof p.barrier.dep_signal / sizeof(hsa_signal_t); i++)
        await_zero(p.barrier.dep_signal[i]);
    change(p.dispatch.completion_signal, -1, true);  // a barrier has it in the same place
  }
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data, uint32_t private_size,
                              uint32_t group_size, hsa_queue_t **queue) {
  ENTER();
  REQUIRE(size > 0 && (size & (size - 1)) == 0, INVALID_ARGUMENT);
  struct queue first = {.public = {.type = type, .base_address = calloc(size, sizeof(union packet)), .size = size},
                        .doorbell = -1};
  struct queue *q = start_thread(serve, &first, sizeof first);
  q->public.doorbell_signal.handle = (uintptr_t)&q->doorbell;
  return *queue = &q->public, HSA_STATUS_SUCCESS;
}

// The thread stays: twins make it a root of libomp, which may be shutting down by now.
hsa_status_t hsa_queue_destroy(hsa_queue_t *queue) {
  ENTER();
  return HSA_STATUS_SUCCESS;
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t *queue) {
  ENTER_WITHOUT_STATUS();
  return ((const struct queue *)queue)->read;
}

uint64_t hsa_queue_add_write_index_relaxed(const hsa_queue_t *queue, uint64_t n) {
  ENTER_WITHOUT_STATUS();
  return atomic_fetch_add(&((struct queue *)queue)->written, n);
}
