// Memory pools, and the list of live blocks.
#include "simulator.h"

static const size_t page = 4096, pool_size = 8UL << 30;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block {
  char *start;
  size_t size;
  enum origin origin;
  struct block *next;
} *blocks;

void add_block(void *start, size_t size, enum origin origin) {
  struct block *b = malloc(sizeof *b);
  pthread_mutex_lock(&lock);
  *b = (struct block){start, size, origin, blocks};
  blocks = b;
  pthread_mutex_unlock(&lock);
}

// Threads may lock one address with different sizes. The smallest goes, which leaves the others' bytes live.
bool remove_block(void *start, enum origin origin) {
  struct block **link = NULL;
  pthread_mutex_lock(&lock);
  for (struct block **b = &blocks; *b; b = &(*b)->next)
    if ((*b)->start == start && (*b)->origin == origin && (!link || (*b)->size < (*link)->size)) link = b;
  struct block *removed = link ? *link : NULL;
  if (link) *link = removed->next;
  pthread_mutex_unlock(&lock);
  free(removed);
  return link != NULL;
}

// Returns a block that holds all of the bytes, or one that starts at NULL.
static struct block find_block(const char *start, size_t size) {
  struct block found = {0};
  pthread_mutex_lock(&lock);
  for (struct block *b = blocks; b && !found.start; b = b->next)
    if (size <= b->size && (uintptr_t)start - (uintptr_t)b->start <= b->size - size) found = *b;
  pthread_mutex_unlock(&lock);
  return found;
}

bool in_live_block(const void *start, size_t size) { return find_block(start, size).start != NULL; }

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *),
                                                void *data) {
  ENTER();
  return visit((hsa_amd_memory_pool_t){agent.handle}, data);
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute,
                                          void *value) {
  enum {
    OF_CPU = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT,
    OF_GPU = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED
  };
  ENTER();
  switch (attribute) {
    ANSWER(HSA_AMD_MEMORY_POOL_INFO_SEGMENT, hsa_amd_segment_t, HSA_AMD_SEGMENT_GLOBAL);
    ANSWER(HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, uint32_t, pool.handle == CPU ? OF_CPU : OF_GPU);
    ANSWER(HSA_AMD_MEMORY_POOL_INFO_SIZE, size_t, pool_size);
    default:
      return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t pool,
                                                hsa_amd_agent_memory_pool_info_t attribute, void *value) {
  ENTER();
  REQUIRE(attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, INVALID_ARGUMENT);
  return *(hsa_amd_memory_pool_access_t *)value = HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT, HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t flags, void **start) {
  ENTER();
  REQUIRE(size > 0, INVALID_ARGUMENT);
  if (size > pool_size || posix_memalign(start, page, size)) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  return add_block(*start, size, ALLOCATED), HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_free(void *start) {
  ENTER();
  REQUIRE(!start || remove_block(start, ALLOCATED), INVALID_ALLOCATION);
  return free(start), HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t n, const hsa_agent_t *agents, const uint32_t *flags,
                                         const void *start) {
  ENTER();
  REQUIRE(in_live_block(start, 1), INVALID_ARGUMENT);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_lock(void *start, size_t size, hsa_agent_t *agents, int n, void **for_agents) {
  ENTER();
  add_block(start, size, LOCKED);
  return *for_agents = start, HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_unlock(void *start) {
  ENTER();
  REQUIRE(remove_block(start, LOCKED), INVALID_ARGUMENT);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_fill(void *start, uint32_t word, size_t count) {
  ENTER();
  REQUIRE(in_live_block(start, count * sizeof word), INVALID_ARGUMENT);
  for (size_t i = 0; i < count; i++) ((uint32_t *)start)[i] = word;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_pointer_info(const void *address, hsa_amd_pointer_info_t *info, void *(*allocate)(size_t),
                                  uint32_t *n, hsa_agent_t **agents) {
  ENTER();
  struct block b = find_block(address, 1);
  info->type = b.origin == LOCKED ? HSA_EXT_POINTER_TYPE_LOCKED : HSA_EXT_POINTER_TYPE_HSA;
  if (!b.start) info->type = HSA_EXT_POINTER_TYPE_UNKNOWN;
  info->agentBaseAddress = info->hostBaseAddress = b.start;
  info->sizeInBytes = b.size;
  if (!allocate) return HSA_STATUS_SUCCESS;
  *n = b.start ? gpu_count : 0;
  *agents = allocate(*n * sizeof **agents);
  for (uint32_t i = 0; i < *n; i++) (*agents)[i].handle = FIRST_GPU + i;
  return HSA_STATUS_SUCCESS;
}
