// Rule: each device has a UID that leads back to it, and LLVM's allocators give memory
// that kernels can use.
// since-clang: 22 earlier ones do not declare these routines
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

void *llvm_omp_target_lock_mem(void *, size_t, int), llvm_omp_target_unlock_mem(void *, int);

int main(void) {
  for (int device = 0; device <= omp_get_num_devices(); device++)
    CHECK(omp_get_device_from_uid(omp_get_uid_from_device(device)) == device, "a UID leads elsewhere");
  CHECK(!omp_get_uid_from_device(99) && omp_get_device_from_uid("none") == omp_invalid_device, "no such device");

  omp_allocator_handle_t allocators[] = {llvm_omp_target_host_mem_alloc, llvm_omp_target_shared_mem_alloc};
  for (int i = 0; i < 2; i++) {
    int *p = omp_alloc(100 * sizeof *p, allocators[i]);
    CHECK(p && omp_target_is_accessible(p, 100 * sizeof *p, 0), "not accessible");
    CHECK(omp_target_memset(p, 1, 100 * sizeof *p, 0) == p, "memset failed");
#pragma omp target is_device_ptr(p)
    p[99]++;
    CHECK(p[99] == 0x01010102, "the host does not see the kernel's write");
    omp_free(p, allocators[i]);
  }
  CHECK(llvm_omp_target_lock_mem(allocators, sizeof allocators, 0) == allocators, "cannot pin");
  llvm_omp_target_unlock_mem(allocators, 0);
  return 0;
}
