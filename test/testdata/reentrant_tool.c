// An OMPT tool that calls the runtime when it hears of an image.
#include <omp-tools.h>
#include <omp.h>
#include <stdio.h>

static void use(const char *when, int device) {
  void *block = omp_target_alloc(8, device);
  printf("%s %d: %s\n", when, device, block && !omp_target_is_present(&block, device) ? "served" : "refused");
  omp_target_free(block, device);
}

static void load(int device, const char *file, int64_t offset, void *vma, size_t bytes, void *host, void *address, uint64_t id) {
  use("load", device);
}

static int start(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
  set(ompt_callback_device_load, (ompt_callback_t)load);
  return 1;
}

static void stop(ompt_data_t *data) {}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t result = {start, stop, {0}};
  return &result;
}
