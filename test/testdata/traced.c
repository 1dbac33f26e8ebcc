// A program that is its own OMPT tool. Its argument names what it tries of the tracing interface.
#include <assert.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <omp-tools.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUTINES(X) \
  X(set_trace_ompt) X(start_trace) X(pause_trace) X(flush_trace) X(stop_trace) X(advance_buffer_cursor) X(get_record_type) \
  X(get_record_ompt) X(get_device_time) X(translate_time) X(get_device_num_procs) X(set_trace_native)
#define DECLARE(NAME) static ompt_##NAME##_t NAME;
#define LOOK_UP(NAME) NAME = (ompt_##NAME##_t)lookup("ompt_" #NAME), assert(NAME);
ROUTINES(DECLARE)

static ompt_device_t *devices[4];
static size_t buffer_size = 3 * sizeof(ompt_record_ompt_t) + 50;
static int buffers, is_quiet, reenters, unwinds, prints_tasks;
static atomic_int next_id, readers;
static long kernels;

static void request(int device, ompt_buffer_t **buffer, size_t *bytes) {
  *buffer = (*bytes = buffer_size) ? malloc(*bytes) : NULL;
  buffers += !!*buffer;
  if (reenters) omp_target_free(omp_target_alloc(1, device), device);
}

static void read_record(int device, const ompt_record_ompt_t *r) {
  static ompt_id_t open;
  static ompt_device_time_t last;
  const ompt_record_target_t *target = &r->record.target;
  const ompt_record_target_data_op_t *op = &r->record.target_data_op;
  const ompt_record_target_kernel_t *kernel = &r->record.target_kernel;
  int topic = r->type - (r->type >= ompt_callback_target_emi ? ompt_callback_target_emi : ompt_callback_target);
  if (topic == 0 && target->endpoint == ompt_scope_begin) assert(!open), open = r->target_id, last = 0;
  ompt_device_time_t ended = topic == 0 ? r->time : topic == 1 ? op->end_time : kernel->end_time;
  assert(!open || (r->target_id == open && last <= r->time));
  assert(r->thread_id && r->time <= ended && ended <= get_device_time(devices[device]));
  last = ended, kernels += topic == 2;
  if (topic == 0 && target->endpoint == ompt_scope_end) open = 0;
  if (is_quiet) return;
  printf("%d type %d [%lu] ", device, r->type, r->target_id);
  if (topic == 0) printf("kind %d end %d on %d task %lu\n", target->kind, target->endpoint, target->device_num, target->task_id);
  if (topic == 1) printf("op %d [%lu] %zu %d>%d\n", op->optype, op->host_op_id, op->bytes, op->src_device_num, op->dest_device_num);
  if (topic == 2) printf("kernel [%lu] %u\n", kernel->host_op_id, kernel->requested_num_teams);
}

static void complete(int device, ompt_buffer_t *buffer, size_t bytes, ompt_buffer_cursor_t cursor, int is_owned) {
  assert(readers++ == 0);
  for (int more = get_record_type(buffer, cursor) == ompt_record_ompt; more; more = advance_buffer_cursor(NULL, buffer, bytes, cursor, &cursor))
    read_record(device, get_record_ompt(buffer, cursor));
  readers--;
  if (reenters) assert(flush_trace(devices[device])), omp_target_free(omp_target_alloc(1, device), device);
  if (is_owned) free(buffer), buffers--;
}

int main(int, char **);

static void unwind(const char *callback) {
  void *returns[64];
  int reaches_main = 0;
  for (int i = unwinds ? backtrace(returns, 64) : 0; i-- > 0;) {
    Dl_info info;
    reaches_main |= dladdr(returns[i], &info) && info.dli_saddr == (void *)main;
  }
  if (unwinds) printf("%s %s\n", callback, reaches_main ? "main" : "lost");
}

static void initialize(int number, const char *type, ompt_device_t *device, ompt_function_lookup_t lookup, const char *text) {
  ROUTINES(LOOK_UP)
  devices[number] = device;
  if (number == 0) unwind("initialize");
}

static void finalize(int number) {
  if (number == 3) printf("finalize with %d buffers out\n", buffers);
}

static void load(int device, const char *file, int64_t offset, void *vma, size_t bytes, void *host, void *address, uint64_t id) {
  unwind("load");
}

static void target(ompt_target_t kind, ompt_scope_endpoint_t end, int device, ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *data, const void *code) {
  if (end == ompt_scope_end) return;
  data->value = 100 + ++next_id;
  if (prints_tasks) printf("kind %d met by %lu in %lu\n", kind, task->value, target_task->value);
  unwind("target");
}

static void operation(ompt_scope_endpoint_t end, ompt_data_t *target_task, ompt_data_t *data, ompt_id_t *id, ompt_target_data_op_t kind, void *src, int from, void *dst, int to, size_t bytes, const void *code) {
  if (end == ompt_scope_end) return;
  *id = 200 + kind;
  Dl_info caller, own;
  if (prints_tasks) assert(dladdr(code, &caller) && dladdr(main, &own) && caller.dli_fbase == own.dli_fbase);
  if (prints_tasks && kind == ompt_target_data_transfer_to_device) printf("upload in %lu\n", target_task->value);
  if (kind == ompt_target_data_alloc) unwind("alloc");
}

static void submit(ompt_scope_endpoint_t end, ompt_data_t *data, ompt_id_t *id, unsigned teams) {
  *id = 300;
  if (end == ompt_scope_end) unwind("submit");
}

static void implicit_task(ompt_scope_endpoint_t end, ompt_data_t *parallel, ompt_data_t *task, unsigned count, unsigned index, int flags) {
  if (end == ompt_scope_begin) task->value = 7;
}

static void task_create(ompt_data_t *parent, const ompt_frame_t *frame, ompt_data_t *task, int flags, int has_dependences, const void *code) {
  static int count;
  task->value = 10 * ++count;
}

static int start(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
#define SET(NAME, FUNCTION) set(ompt_callback_##NAME, (ompt_callback_t)(FUNCTION))
  SET(device_initialize, initialize), SET(device_finalize, finalize), SET(device_load, load);
  SET(implicit_task, implicit_task), SET(task_create, task_create);
  if (!getenv("PLAIN")) SET(target_emi, target), SET(target_data_op_emi, operation), SET(target_submit_emi, submit);
  return 1;
}

static void stop(ompt_data_t *data) {}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t result = {start, stop, {0}};
  return &result;
}

static void launch(int device, int teams) {
#pragma omp target teams num_teams(teams) device(device)
  ;
}

static void trace(ompt_device_t *device, unsigned kind) {
  assert(set_trace_ompt(device, 1, kind) == ompt_set_always && start_trace(device, request, complete));
}

static void control(void) {
  assert(!pause_trace(devices[0], 1) && !start_trace(&buffers, request, complete) && !start_trace(devices[0], NULL, NULL));
  assert(set_trace_ompt(&buffers, 1, 0) == ompt_set_error && set_trace_native(devices[0], 1, 1) == ompt_set_never);
  assert(set_trace_ompt(devices[0], 1, ompt_callback_target_map) == ompt_set_never && get_device_num_procs(devices[0]) > 0);
  double before = omp_get_wtime(), now = translate_time(devices[0], get_device_time(devices[0]));
  assert(before - 1e-5 <= now && now <= omp_get_wtime() + 1e-5);

  trace(devices[0], ompt_callback_target_submit);
  launch(0, 1), launch(1, 90);
  assert(pause_trace(devices[0], 1)), launch(0, 91), assert(pause_trace(devices[0], 0));
  launch(0, 2), assert(flush_trace(devices[0])), puts("flushed");
  set_trace_ompt(devices[0], 0, 0), launch(0, 92), set_trace_ompt(devices[0], 1, ompt_callback_target_submit_emi);
  launch(0, 3), assert(stop_trace(devices[0])), puts("stopped"), launch(0, 93);
  for (size_t usual = buffer_size, size = 0; size <= 50; size += 50)  // no room ends a trace
    buffer_size = size, trace(devices[0], ompt_callback_target_submit), launch(0, 94), buffer_size = usual, launch(0, 95);
  reenters = 1, trace(NULL, 0), launch(1, 4);
}

static void defer(int *a) {
#pragma omp task
  {
#pragma omp target enter data map(to : a[ : 1]) nowait
#pragma omp taskwait
#pragma omp target nowait
    ;
#pragma omp taskwait
  }
#pragma omp taskwait
#pragma omp target exit data map(from : a[ : 1]) nowait
#pragma omp taskwait
  void *block = omp_target_alloc(4, 0);
  omp_target_memcpy_async(block, a, 4, 0, 0, 0, omp_get_initial_device(), 0, NULL);
#pragma omp taskwait
  launch(0, 1);
}

int main(int count, char **arguments) {
  int a[4] = {0};
  const char *name = arguments[1];
  unwinds = !strcmp(name, "unwind"), prints_tasks = !strcmp(name, "defer");
  omp_target_free(omp_target_alloc(1, 0), 0);
  if (!strcmp(name, "records")) trace(devices[0], 0);
  if (!strcmp(name, "records") || unwinds) {
#pragma omp target teams num_teams(2) map(tofrom : a)
    ;
    omp_target_free(omp_target_alloc(5, 0), 0);
  }
  if (!strcmp(name, "control")) control();
  if (prints_tasks) defer(a);
  if (!strcmp(name, "threads")) {
    is_quiet = 1, trace(devices[0], 0);
#pragma omp parallel for num_threads(4)
    for (int i = 0; i < 2000; i++) {
#pragma omp target map(tofrom : i)
      ;
      if (i % 100 == 0) flush_trace(NULL);
    }
    stop_trace(NULL);
    printf("%ld kernels\n", kernels);
  }
}
