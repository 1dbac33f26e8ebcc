// Device memory is one file, mapped twice: without access at the addresses that
// programs see, and with access for the simulator.
#include <search.h>
#include <sys/mman.h>
#include <unistd.h>

#include "simulator.h"

static const size_t space = 1UL << 42;
static char *seen, *own;
static size_t next;

enum kind { DEVICE, PINNED, MANAGED, REGISTERED };

struct block {
  uintptr_t begin, end;
  CUcontext context;
  enum kind kind;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *blocks;

__attribute__((constructor)) static void map_space(void) {
  int file = memfd_create("simulated-gpu", MFD_CLOEXEC);
  if (ftruncate(file, (off_t)space)) abort();
  seen = mmap(NULL, space, PROT_NONE, MAP_SHARED | MAP_NORESERVE, file, 0);
  own = mmap(NULL, space, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0);
  if (seen == MAP_FAILED || own == MAP_FAILED) abort();
  close(file);
}

void expose_memory(bool exposed) {
  static int twins;
  pthread_mutex_lock(&lock);
  if (exposed ? twins++ == 0 : --twins == 0) mprotect(seen, space, exposed ? PROT_READ | PROT_WRITE : PROT_NONE);
  pthread_mutex_unlock(&lock);
}

bool is_device_address(uintptr_t address) { return address - (uintptr_t)seen < space; }

static int compare(const void *a, const void *b) {
  const struct block *x = a, *y = b;
  return (x->begin > y->end - 1) - (y->begin > x->end - 1);
}

static struct block find(uintptr_t address) {
  pthread_mutex_lock(&lock);
  struct block **node = tfind(&(struct block){.begin = address, .end = address + 1}, &blocks, compare);
  struct block found = node ? **node : (struct block){0};
  pthread_mutex_unlock(&lock);
  return found;
}

static uintptr_t add(void *begin, size_t size, CUcontext context, enum kind kind) {
  struct block *block = malloc(sizeof *block);
  *block = (struct block){(uintptr_t)begin, (uintptr_t)begin + size, context, kind};
  pthread_mutex_lock(&lock);
  if (*(struct block **)tsearch(block, &blocks, compare) != block) free(block);
  pthread_mutex_unlock(&lock);
  return (uintptr_t)begin;
}

void adopt(CUcontext context, void *variable, size_t size) { add(variable, size, context, DEVICE); }

// Blocks have only the alignment that CUDA promises, and they touch one another.
CUdeviceptr allocate(CUcontext context, size_t size) {
  size_t offset = __atomic_fetch_add(&next, (size + 255) & ~255UL, __ATOMIC_RELAXED);
  context->allocated += size;
  memset(own + offset, 0xee, size < 4096 ? size : 4096);
  return add(seen + offset, size, context, DEVICE);
}

void release(CUdeviceptr address) {
  pthread_mutex_lock(&lock);
  struct block *block =
      *(struct block **)tfind(&(struct block){.begin = address, .end = address + 1}, &blocks, compare);
  tdelete(block, &blocks, compare);
  pthread_mutex_unlock(&lock);
  if (is_device_address(address)) {
    size_t first = (address - (uintptr_t)seen + 4095) & ~4095UL, end = (block->end - (uintptr_t)seen) & ~4095UL;
    if (first < end) madvise(own + first, end - first, MADV_REMOVE);
    block->context->allocated -= block->end - block->begin;
  } else if (block->kind == PINNED || block->kind == MANAGED) {
    munmap((void *)address, block->end - block->begin);
  }
  free(block);
}

char *device_bytes(CUcontext context, CUdeviceptr address, size_t size) {
  struct block block = find(address);
  if (!block.end || size > block.end - address || (block.kind == DEVICE && block.context != context)) return NULL;
  return is_device_address(address) ? own + (address - (uintptr_t)seen) : (char *)address;
}

static uintptr_t allocate_on_host(size_t size, enum kind kind) {
  return add(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size, current, kind);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  ENTER_CONTEXT();
  REQUIRE(size > 0, INVALID_VALUE);
  if (size > gpu_memory || current->allocated + size > gpu_memory) return CUDA_ERROR_OUT_OF_MEMORY;
  return *address = allocate(current, size), CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
  ENTER_CONTEXT();
  return *available = gpu_memory - current->allocated, *total = gpu_memory, CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(size > 0 && flags == CU_MEM_ATTACH_GLOBAL, INVALID_VALUE);
  return *address = allocate_on_host(size, MANAGED), CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(!(flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)), INVALID_VALUE);
  return *address = (void *)allocate_on_host(size, PINNED), CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void **address, size_t size) { return cuMemHostAlloc(address, size, 0); }

CUresult cuMemHostRegister(void *address, size_t size, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(!find((uintptr_t)address).end, HOST_MEMORY_ALREADY_REGISTERED);
  return add(address, size, current, REGISTERED), CUDA_SUCCESS;
}

#define RELEASE(ADDRESS, HOLDS)                                 \
  ENTER_CONTEXT();                                              \
  struct block block = find(ADDRESS);                           \
  REQUIRE(block.end &&block.begin == (ADDRESS), INVALID_VALUE); \
  REQUIRE(HOLDS, INVALID_VALUE);                                \
  return release(ADDRESS), CUDA_SUCCESS

CUresult cuMemFree(CUdeviceptr address) {
  RELEASE(address, block.kind == MANAGED || (block.kind == DEVICE && block.context == current));
}
CUresult cuMemFreeHost(void *address) { RELEASE((uintptr_t)address, block.kind == PINNED); }
CUresult cuMemHostUnregister(void *address) { RELEASE((uintptr_t)address, block.kind == REGISTERED); }

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  ENTER_CONTEXT();
  REQUIRE(attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER, INVALID_VALUE);
  return find(address).end ? (*(CUdeviceptr *)value = address, CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE;
}

// A side without a context is the host's.
struct side {
  CUcontext context;
  uintptr_t address;
};

struct copy {
  struct work work;
  struct side dst, src;
  size_t size;
  int fill;  // or -1
};

static char *bytes_of(struct side side, size_t size) {
  if (side.context) return device_bytes(side.context, side.address, size);
  return is_device_address(side.address) ? NULL : (char *)side.address;
}

static void run_copy(struct work *work) {
  struct copy *c = (struct copy *)work;
  char *dst = bytes_of(c->dst, c->size), *src = c->fill < 0 ? bytes_of(c->src, c->size) : dst;
  if (!dst || !src)
    work->context->fault = refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a copy", "its memory lives until it has run");
  else if (c->fill < 0)
    memcpy(dst, src, c->size);
  else
    memset(dst, c->fill, c->size);
}

#define COPY(DST_CONTEXT, SRC_CONTEXT, FILL)                                                                        \
  ENTER_CONTEXT();                                                                                                  \
  struct copy copy = {{.run = run_copy}, {DST_CONTEXT, (uintptr_t)dst}, {SRC_CONTEXT, (uintptr_t)src}, size, FILL}; \
  REQUIRE(bytes_of(copy.dst, size) && bytes_of(copy.src, size), INVALID_VALUE);                                     \
  return enqueue(stream, memcpy(malloc(sizeof copy), &copy, sizeof copy), __func__)

// A small pageable source is read at once, as NVIDIA's driver does, and any other when the copy runs.
// For a larger one, the call first waits for the stream.
CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void *src, size_t size, CUstream stream) {
  ENTER_CONTEXT();
  REQUIRE(device_bytes(current, dst, size) && !is_device_address((uintptr_t)src), INVALID_VALUE);
  bool pageable = !find((uintptr_t)src).end;
  size_t staged = pageable && size <= 64 << 10 ? size : 0;
  if (pageable && !staged) await_stream(stream);
  struct copy *copy = malloc(sizeof *copy + staged);
  if (staged) src = memcpy(copy + 1, src, size);
  *copy = (struct copy){{.run = run_copy}, {current, dst}, {NULL, (uintptr_t)src}, size, -1};
  return enqueue(stream, &copy->work, __func__);
}

CUresult cuMemcpyDtoHAsync(void *dst, CUdeviceptr src, size_t size, CUstream stream) {
  if (!find((uintptr_t)dst).end) await_stream(stream);
  COPY(NULL, current, -1);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream) {
  COPY(current, current, -1);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dst, CUcontext to, CUdeviceptr src, CUcontext from, size_t size,
                           CUstream stream) {
  COPY(to, from, -1);
}

CUresult cuMemsetD8Async(CUdeviceptr dst, unsigned char value, size_t size, CUstream stream) {
  CUdeviceptr src = dst;
  COPY(current, current, value);
}
