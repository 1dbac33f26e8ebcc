// The runtime's life, its agents and its reports.
#include <stdarg.h>

#include "simulator.h"

struct gpu gpus[MAX_GPUS];
int gpu_count;
atomic_int users;

void log_line(const char *format, ...) {
  const char *path = getenv("SIMULATOR_LOG");
  FILE *file = path ? fopen(path, "ae") : NULL;
  if (!file) return;
  va_list arguments;
  va_start(arguments, format);
  (void)vfprintf(file, format, arguments);
  va_end(arguments);
  (void)fclose(file);
}

void complain(const char *function, const char *rule) {
  (void)fprintf(stderr, "simulated libhsa-runtime64: %s: broken rule: %s\n", function, rule);
}

static void find_gpus(void) {
  const char *list = getenv("SIMULATOR_GPUS");
  if (!list) list = "gfx90a";
  char name[64];
  for (int length; gpu_count < MAX_GPUS && sscanf(list, "%63s%n", name, &length) == 1; list += length) {
    struct gpu *gpu = &gpus[gpu_count++];
    (void)snprintf(gpu->processor, sizeof gpu->processor, "%.*s", (int)strcspn(name, ":"), name);
    (void)snprintf(gpu->isa, sizeof gpu->isa, "amdgcn-amd-amdhsa--%s", name);
  }
}

hsa_status_t hsa_init(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_gpus);
  log_line("init\n");
  return users++, HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down(void) {
  ENTER();
  log_line("shut down\n");
  return users--, HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_status_string(hsa_status_t status, const char **text) {
  static _Thread_local char buffer[32];
  (void)snprintf(buffer, sizeof buffer, "HSA status %#x", status);
  return *text = buffer, HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *value) {
  ENTER();
  REQUIRE(attribute == HSA_SYSTEM_INFO_VERSION_MAJOR || attribute == HSA_SYSTEM_INFO_VERSION_MINOR, INVALID_ARGUMENT);
  return *(uint16_t *)value = 1, HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
  ENTER();
  hsa_status_t status = HSA_STATUS_SUCCESS;
  for (int agent = CPU; agent < FIRST_GPU + gpu_count && !status; agent++) status = visit((hsa_agent_t){agent}, data);
  return status;
}

static hsa_status_t answer_text(void *value, const char *text) {
  return memcpy(value, text, strlen(text) + 1), HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
  ENTER();
  bool gpu = agent.handle != CPU;
  switch ((int)attribute) {
    ANSWER(HSA_AGENT_INFO_DEVICE, hsa_device_type_t, gpu ? HSA_DEVICE_TYPE_GPU : HSA_DEVICE_TYPE_CPU);
    ANSWER(HSA_AGENT_INFO_FEATURE, hsa_agent_feature_t, HSA_AGENT_FEATURE_KERNEL_DISPATCH);
    ANSWER(HSA_AGENT_INFO_WAVEFRONT_SIZE, uint32_t, 64);
    ANSWER(HSA_AGENT_INFO_GRID_MAX_DIM, hsa_dim3_t, UINT32_MAX, UINT32_MAX, UINT32_MAX);
    ANSWER(HSA_AGENT_INFO_QUEUES_MAX, uint32_t, 128);
    ANSWER(HSA_AGENT_INFO_QUEUE_MAX_SIZE, uint32_t, 4096);
    ANSWER(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT, uint32_t, 8);
    ANSWER(HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU, uint32_t, 32);
    ANSWER(HSA_AMD_AGENT_INFO_CHIP_ID, uint32_t, 1);  // LLVM takes a gfx942 with an even one for an APU
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
      return memcpy(value, (uint16_t[]){1024, 1024, 1024}, sizeof(uint16_t[3])), HSA_STATUS_SUCCESS;
    case HSA_AGENT_INFO_NAME:
      return answer_text(value, gpu ? gpus[agent.handle - FIRST_GPU].processor : "CPU");
    case HSA_AMD_AGENT_INFO_UUID:
      return answer_text(value, gpu ? "GPU-XX" : "CPU-XX");  // it has none
    default:
      return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void *), void *data) {
  ENTER();
  return agent.handle == CPU ? HSA_STATUS_SUCCESS : visit((hsa_isa_t){agent.handle}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t attribute, void *value) {
  ENTER();
  const char *name = gpus[isa.handle - FIRST_GPU].isa;
  switch (attribute) {
    ANSWER(HSA_ISA_INFO_NAME_LENGTH, uint32_t, strlen(name) + 1);
    case HSA_ISA_INFO_NAME:
      return answer_text(value, name);
    default:
      return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

// No GPU ever faults, so the handler is never called.
hsa_status_t hsa_amd_register_system_event_handler(hsa_amd_system_event_callback_t handler, void *data) {
  ENTER();
  return HSA_STATUS_SUCCESS;
}

// LLVM looks these up, and calls none of them.
static void unused(void) { abort(); }
#define UNUSED(NAME) __typeof__(NAME)(NAME) __attribute__((alias("unused")))
UNUSED(hsa_signal_create);
UNUSED(hsa_memory_copy);
UNUSED(hsa_executable_create);
UNUSED(hsa_executable_iterate_symbols);
UNUSED(hsa_executable_load_code_object);
UNUSED(hsa_code_object_deserialize);
UNUSED(hsa_code_object_destroy);
