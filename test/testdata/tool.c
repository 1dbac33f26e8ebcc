// An OMPT tool that prints its device callbacks: the EMI ones if EMI is set.
#include <omp-tools.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const ends[] = {"", "begin", "end"}, *const targets[] = {"", "target", "enter", "exit", "update", [ompt_target_update_nowait] = "deferred update"};
static const char *const operations[] = {"", "alloc", "to", "from", "delete"};

static void initialize(int device, const char *type, ompt_device_t *handle, ompt_function_lookup_t lookup, const char *doc) {
  printf("initialize %d %s\n", device, type);
}
static void finalize(int device) { printf("finalize %d\n", device); }
static void load(int device, const char *file, int64_t offset, void *vma, size_t bytes, void *host, void *address, uint64_t id) {
  printf("load %d %.3s\n", device, (char *)host + 1);
}
static void unload(int device, uint64_t id) { printf("unload %d\n", device); }

static void target(ompt_target_t kind, ompt_scope_endpoint_t end, int device, ompt_data_t *task, ompt_id_t id, const void *code) {
  printf("%s %s %d%s\n", targets[kind], ends[end], device, id && code && task ? "" : " incomplete");
}
static void operation(ompt_id_t id, ompt_id_t op, ompt_target_data_op_t kind, void *src, int from, void *dst, int to, size_t bytes, const void *code) {
  printf("%s %zu %d>%d\n", operations[kind], bytes, from, to);
  if (kind == ompt_target_data_transfer_to_device) omp_get_mapped_ptr(src, to);  // must not wait for this transfer
}
static void submit(ompt_id_t id, ompt_id_t op, unsigned teams) { printf("submit %u\n", teams); }
static void map(ompt_id_t id, unsigned count, void **host, void **device, size_t *bytes, unsigned *flags, const void *code) {
  for (unsigned i = 0; i < count; i++) printf("map %zu flags %u value %d\n", bytes[i], flags[i], *(int *)device[i]);
}

static void target_emi(ompt_target_t kind, ompt_scope_endpoint_t end, int device, ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *data, const void *code) {
  if (end == ompt_scope_begin) data->value = 10 * kind;
  printf("%s %s [%d]\n", targets[kind], ends[end], (int)data->value);
}
static void operation_emi(ompt_scope_endpoint_t end, ompt_data_t *target_task, ompt_data_t *data, ompt_id_t *op, ompt_target_data_op_t kind, void *src, int from, void *dst, int to, size_t bytes, const void *code) {
  if (end == ompt_scope_begin) *op = bytes;
  else printf("%s %d [%d]%s\n", operations[kind], (int)*op, (int)data->value, kind == ompt_target_data_delete || dst ? "" : " nowhere");
}
static void submit_emi(ompt_scope_endpoint_t end, ompt_data_t *data, ompt_id_t *op, unsigned teams) {
  printf("submit %s [%d]\n", ends[end], (int)data->value);
}

static int start(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
#define SET(NAME, FUNCTION) (set(ompt_callback_##NAME, (ompt_callback_t)(FUNCTION)) < ompt_set_sometimes && puts(#NAME " refused"))
  SET(target, target), SET(target_data_op, operation), SET(target_submit, submit);
  if (getenv("EMI")) {
    SET(target_emi, target_emi), SET(target_data_op_emi, operation_emi), SET(target_submit_emi, submit_emi);
  } else {
    SET(target_map, map), SET(device_initialize, initialize), SET(device_finalize, finalize);
    SET(device_load, load), SET(device_unload, unload);
  }
  return 1;
}

static void stop(ompt_data_t *data) {}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t result = {start, stop, {0}};
  return &result;
}
