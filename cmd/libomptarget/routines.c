// go:build linux && amd64

// The device memory routines that programs call.
#include <stdio.h>
#include <stdlib.h>

#include "_cgo_export.h"

static int result(int status) { return ferry_check(status) == FERRY_OK ? 0 : -1; }

void *omp_target_alloc(size_t size, int device) {
  GoUint64 block = 0;
  if (ferry_check(ferryAlloc(ferry_enter()->number, size, device, &block)) == FERRY_FALL_BACK)
    return size ? malloc(size) : NULL;
  return (void *)block;
}

void omp_target_free(void *block, int device) {
  if (block && ferry_check(ferryFree(ferry_enter()->number, (uintptr_t)block, device)) == FERRY_FALL_BACK) free(block);
}

int omp_target_memcpy(void *dst, const void *src, size_t length, size_t dst_offset, size_t src_offset, int dst_device,
                      int src_device) {
  if (length == 0) return 0;
  if (!dst || !src) {
    (void)fprintf(stderr, "omptarget error: omp_target_memcpy: the %s is null\n", dst ? "source" : "destination");
    return -1;
  }
  return result(ferryMemcpy(ferry_enter()->number, (uintptr_t)dst + dst_offset, dst_device, (uintptr_t)src + src_offset,
                            src_device, length));
}

int omp_target_is_present(const void *pointer, int device) {
  ferry_enter();
  return pointer && ferry_check(ferryIsPresent((uintptr_t)pointer, device)) == FERRY_OK;
}

void *omp_get_mapped_ptr(const void *pointer, int device) {
  ferry_enter();
  return (void *)ferryMappedPointer((uintptr_t)pointer, device);
}

int omp_target_associate_ptr(const void *pointer, const void *block, size_t size, size_t offset, int device) {
  ferry_enter();
  return result(ferryAssociate((uintptr_t)pointer, block ? (uintptr_t)block + offset : 0, size, device));
}

int omp_target_disassociate_ptr(const void *pointer, int device) {
  ferry_enter();
  return result(ferryDisassociate((uintptr_t)pointer, device));
}
