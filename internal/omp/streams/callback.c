// The jobs that call the program back.
#include "graph.h"

struct callback {
  struct job job;
  void (*call)(void *), *data;
};

static bool run_callback(struct job *job) {
  const struct callback *callback = (struct callback *)job;
  callback->call(callback->data);
  return true;
}

void ferry_call_after(struct ferry_future *future, void (*call)(void *), void *data) {
  struct callback *callback = ferry_open_future(sizeof *callback);
  callback->job.run = run_callback, callback->call = call, callback->data = data;
  ferry_lock_graph();
  ferry_order_locked(future, &callback->job.future);
  // Those of a future that has already ended take their turn, or an endless series of them would starve directives.
  callback->job.is_urgent = callback->job.future.awaited > 1;
  ferry_launch_job_locked(&callback->job);
  ferry_unlock_graph();
}
