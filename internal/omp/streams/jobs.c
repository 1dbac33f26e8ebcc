// The jobs that are ready, the workers that run them, and their end with the process.
#include <stdlib.h>
#include <unistd.h>

#include "graph.h"

static struct ferry_work *work;
static struct ready {
  struct ferry_future *first, *last;
} urgent, ordinary;
static bool has_news;                    // a job has become ready during this hold of the mutex
static struct ferry_future *all_so_far;  // open, and follows every job

static _Atomic uint32_t running;  // workers that have a job
static _Atomic bool has_stopped;

void ferry_launch_job_locked(struct job *job) {
  job->future.is_job = true;
  ferry_order_locked(&job->future, all_so_far);
  job->future.holders--;
  ferry_close_locked(&job->future);
}

void ferry_make_job_ready_locked(struct job *job) {
  struct ready *list = job->is_urgent ? &urgent : &ordinary;
  job->future.next = NULL;
  *(list->first ? &list->last->next : &list->first) = &job->future;
  list->last = &job->future;
  if (work->waiting++ == 0) ferry_bump(&work->round);
  has_news = true;
}

void ferry_end_job_locked(struct job *job) {
  if (job->forget_locked) job->forget_locked(job);
  ferry_end_future_locked(&job->future);
}

bool ferry_take_news_locked(void) {
  bool is_due = has_news && work->waiting;
  has_news = false;
  return is_due;
}

void ferry_offer_jobs(void) { ferry_offer_work(work, FERRY_SHARED); }

static struct job *take_locked(void) {
  struct ready *list = urgent.first ? &urgent : &ordinary;
  struct ferry_future *first = list->first;
  if (first) list->first = first->next, work->waiting--;
  return (struct job *)first;
}

static bool claim(struct ferry_work *unused, uintptr_t *job) {
  ferry_lock_graph();
  *job = (uintptr_t)take_locked();
  ferry_unlock_graph();
  return *job;
}

static void help(struct ferry_work *unused, uintptr_t first) {
  running++;
  ferry_graph_depth++;
  for (struct job *job = (struct job *)first; job && !has_stopped;) {
    bool has_ended = job->run(job);
    ferry_clear_submitter();
    ferry_lock_graph();
    if (has_ended) ferry_end_job_locked(job);
    ferry_bump(&work->progress);
    job = take_locked();
    ferry_unlock_graph();
  }
  ferry_graph_depth--;
  running--;
}

static uint32_t when_stalled(struct ferry_work *unused, uint32_t milliseconds) {
  return ferry_workers_for_stall(running, milliseconds);
}

// Any other thread may be a part of a job, such as one of a kernel's team.
static bool may_await_jobs(void) {
  return ferry_graph_depth == 0 && (gettid() == getpid() || ferry_submitter.is_known) && omp_get_level() == 0;
}

// Later handlers may still use streams, so those go on.
static void await_jobs_at_exit(void) {
  if (has_stopped || !may_await_jobs()) return;
  struct ferry_future *later = ferry_open_future(sizeof *later);
  ferry_lock_graph();
  struct ferry_future *earlier = all_so_far;
  all_so_far = later;
  ferry_unlock_graph();
  ferry_finish_open(earlier);
}

// libomp's destructor comes next, and frees what a job uses. One that does not end soon is most likely in a kernel.
__attribute__((destructor)) static void stop_jobs(void) {
  enum { PATIENCE = 1000, MILLISECOND = 1000 };
  has_stopped = true;
  for (int i = 0; i < PATIENCE && running > (ferry_graph_depth > 0); i++) usleep(MILLISECOND);
}

// The child has no workers, and the mutex may be held for good.
static void forget_in_child(void) {
  has_stopped = true;
  running = 0;
  ferry_submitter = (struct submitter){0};
}

static void prepare(void) {
  static const struct ferry_work_kind kind = {sizeof(struct ferry_work), claim, help, when_stalled, NULL};
  work = ferry_own_work(&kind);  // nobody else asks for this kind, so it outlasts the thread
  all_so_far = ferry_open_future(sizeof *all_so_far);
  if (atexit(await_jobs_at_exit) || pthread_atfork(NULL, NULL, forget_in_child)) ferry_die("out of host memory");
}

void ferry_prepare_streams(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, prepare);
}
