// go:build linux && amd64

// The device memory routines that programs call.
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "_cgo_export.h"
#include "libomp.h"

// Is set while an asynchronous routine's task calls the blocking one.
static FERRY_THREAD_LOCAL struct ferry_caller deferrer;

// The first two arguments of a routine in Go: who calls it, and from where.
#define FERRY_CALLER                                         \
  ferry_enter()->number, (uintptr_t)(&(struct ferry_caller){ \
                             deferrer.address ? deferrer.address : __builtin_return_address(0), deferrer.met_at})

static int result(int status) { return ferry_check(status) == FERRY_OK ? 0 : -1; }

static void *allocate(uint64_t thread, uintptr_t caller, enum ferry_memory kind, size_t size, int device) {
  GoUint64 block = 0;
  if (ferry_check(ferryAlloc(thread, caller, kind, size, device, &block)) == FERRY_FALL_BACK)
    return size ? malloc(size) : NULL;
  return (void *)block;
}

#define ALLOCATOR(ALLOC, FREE, KIND)                                                                             \
  void *ALLOC(size_t size, int device) { return allocate(FERRY_CALLER, KIND, size, device); }                    \
  void FREE(void *block, int device) {                                                                           \
    if (block && ferry_check(ferryFree(FERRY_CALLER, (uintptr_t)block, device)) == FERRY_FALL_BACK) free(block); \
  }

ALLOCATOR(omp_target_alloc, omp_target_free, FERRY_DEVICE_MEMORY)
ALLOCATOR(llvm_omp_target_alloc_device, llvm_omp_target_free_device, FERRY_DEVICE_MEMORY)
ALLOCATOR(llvm_omp_target_alloc_host, llvm_omp_target_free_host, FERRY_PINNED_MEMORY)
ALLOCATOR(llvm_omp_target_alloc_shared, llvm_omp_target_free_shared, FERRY_MANAGED_MEMORY)

// The host has no memory that a team shares. A kernel's import of this is bound to the kernels' runtime.
void *llvm_omp_target_dynamic_shared_alloc(void) { return NULL; }

void *llvm_omp_target_lock_mem(void *pointer, size_t size, int device) {
  ferry_enter();
  return pointer && size && !result(ferryPin((uintptr_t)pointer, size, device)) ? pointer : NULL;
}

void llvm_omp_target_unlock_mem(void *pointer, int device) {
  ferry_enter();
  if (pointer) ferry_check(ferryUnpin((uintptr_t)pointer, device));
}

static int refuse_null(const char *routine, const void *dst) {
  (void)fprintf(stderr, "omptarget error: %s: the %s is null\n", routine, dst ? "source" : "destination");
  return -1;
}

int omp_target_memcpy(void *dst, const void *src, size_t length, size_t dst_offset, size_t src_offset, int dst_device,
                      int src_device) {
  if (length == 0) return 0;
  if (!dst || !src) return refuse_null("omp_target_memcpy", dst);
  return result(ferryMemcpy(FERRY_CALLER, (uintptr_t)dst + dst_offset, dst_device, (uintptr_t)src + src_offset,
                            src_device, length));
}

int omp_target_memcpy_rect(void *dst, const void *src, size_t element, int rank, const size_t *volume,
                           const size_t *dst_offsets, const size_t *src_offsets, const size_t *dst_extents,
                           const size_t *src_extents, int dst_device, int src_device) {
  if (!dst && !src) return INT_MAX;  // asks how many dimensions are supported
  if (!dst || !src) return refuse_null("omp_target_memcpy_rect", dst);
  struct ferry_rect rect = {
      element, rank, volume, {dst, dst_device, dst_offsets, dst_extents}, {src, src_device, src_offsets, src_extents}};
  return result(ferryMemcpyRect(FERRY_CALLER, &rect));
}

void *omp_target_memset(void *block, int byte, size_t size, int device) {
  if (block && size && ferry_check(ferryMemset(FERRY_CALLER, (uintptr_t)block, byte, size, device)) == FERRY_FALL_BACK)
    memset(block, byte, size);
  return block;
}

int omp_target_is_present(const void *pointer, int device) {
  ferry_enter();
  return pointer && ferry_check(ferryIsPresent((uintptr_t)pointer, device)) == FERRY_OK;
}

int omp_target_is_accessible(const void *pointer, size_t size, int device) {
  ferry_enter();
  return pointer && ferry_check(ferryIsAccessible((uintptr_t)pointer, size, device)) == FERRY_OK;
}

void *omp_get_mapped_ptr(const void *pointer, int device) {
  return (void *)ferryMappedPointer((uintptr_t)pointer, device, ferry_enter()->serves_callback);
}

int omp_target_associate_ptr(const void *pointer, const void *block, size_t size, size_t offset, int device) {
  return result(ferryAssociate(FERRY_CALLER, (uintptr_t)pointer, block ? (uintptr_t)block + offset : 0, size, device));
}

int omp_target_disassociate_ptr(const void *pointer, int device) {
  return result(ferryDisassociate(FERRY_CALLER, (uintptr_t)pointer, device));
}

// An asynchronous routine is a deferred directive that calls the blocking one. The five
// arrays of a rectangle, which the caller need not keep, follow this in the task.
struct deferred {
  enum { COPY, RECT, SET } kind;
  void *dst;
  const void *src;
  size_t size;  // of an element, for a rectangle
  int byte, rank, dst_device, src_device;
  void *caller;
};

static int32_t run_deferred(int32_t gtid, struct task *task) {
  struct ferry_attempt *attempt = ferry_take_attempt();
  if (attempt) attempt->has_reached_device = true;
  const struct deferred *d = task->shareds;
  const size_t *a = (const size_t *)(d + 1), n = d->rank;
  deferrer = (struct ferry_caller){d->caller, attempt ? attempt->met_at : 0};
  if (d->kind == COPY) omp_target_memcpy(d->dst, d->src, d->size, 0, 0, d->dst_device, d->src_device);
  if (d->kind == RECT)
    omp_target_memcpy_rect(d->dst, d->src, d->size, d->rank, a, a + n, a + 2 * n, a + 3 * n, a + 4 * n, d->dst_device,
                           d->src_device);
  if (d->kind == SET) omp_target_memset(d->dst, d->byte, d->size, d->dst_device);
  deferrer = (struct ferry_caller){0};
  return 0;
}

static int defer(struct deferred work, const size_t *const arrays[5], int count, struct dependence **objects) {
  if (count < 0 || (count > 0 && !objects)) {
    (void)fprintf(stderr, "omptarget error: an asynchronous routine was given %d depend objects at %p\n", count,
                  (void *)objects);
    return -1;
  }
  ferry_enter();
  struct dependence *list = calloc(count + 1, sizeof *list);
  if (!list) ferry_die("out of host memory");
  for (int i = 0; i < count; i++) list[i] = *objects[i];

  size_t array_size = work.rank * sizeof(size_t);
  int32_t gtid = __kmpc_global_thread_num(NULL);
  struct task *task =
      ferry_route_directive(&ferry_nowhere, gtid, 0, sizeof *task, sizeof work + 5 * array_size, run_deferred, -1);
  struct deferred *kept = memcpy(task->shareds, &work, sizeof work);
  for (size_t i = 0; arrays && i < 5; i++) memcpy((size_t *)(kept + 1) + i * work.rank, arrays[i], array_size);
  ferry_route_task(&ferry_nowhere, gtid, task, count, list, 0, NULL);
  free(list);
  return 0;
}

int omp_target_memcpy_async(void *dst, const void *src, size_t length, size_t dst_offset, size_t src_offset,
                            int dst_device, int src_device, int count, struct dependence **objects) {
  if (!dst || !src) return length ? refuse_null("omp_target_memcpy_async", dst) : 0;
  return defer((struct deferred){COPY, (char *)dst + dst_offset, (const char *)src + src_offset, length, 0, 0,
                                 dst_device, src_device, __builtin_return_address(0)},
               NULL, count, objects);
}

int omp_target_memcpy_rect_async(void *dst, const void *src, size_t element, int rank, const size_t *volume,
                                 const size_t *dst_offsets, const size_t *src_offsets, const size_t *dst_extents,
                                 const size_t *src_extents, int dst_device, int src_device, int count,
                                 struct dependence **objects) {
  if (!dst && !src) return INT_MAX;
  if (!dst || !src) return refuse_null("omp_target_memcpy_rect_async", dst);
  struct ferry_rect rect = {
      element, rank, volume, {dst, dst_device, dst_offsets, dst_extents}, {src, src_device, src_offsets, src_extents}};
  ferry_enter();
  if (result(ferryCheckRect(&rect))) return -1;  // the task could not return it
  return defer((struct deferred){RECT, dst, src, element, 0, rank, dst_device, src_device, __builtin_return_address(0)},
               (const size_t *[]){volume, dst_offsets, src_offsets, dst_extents, src_extents}, count, objects);
}

void *omp_target_memset_async(void *block, int byte, size_t size, int device, int count, struct dependence **objects) {
  return defer((struct deferred){SET, block, NULL, size, byte, 0, device, 0, __builtin_return_address(0)}, NULL, count,
               objects)
             ? NULL
             : block;
}
