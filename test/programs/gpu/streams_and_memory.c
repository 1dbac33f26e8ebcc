// Rule: a GPU's interop object has a stream, pinned and managed memory need no map,
// and teams reduce.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

void *llvm_omp_target_alloc_host(size_t, int), *llvm_omp_target_alloc_shared(size_t, int);
void llvm_omp_target_free_host(void *, int), llvm_omp_target_free_shared(void *, int);

int main(void) {
  omp_interop_t object = omp_interop_none;
#pragma omp interop init(targetsync: object)
  CHECK(omp_get_interop_int(object, omp_ipr_fr_id, NULL) == omp_ifr_cuda, "wrong foreign runtime");
  CHECK(!strcmp(omp_get_interop_str(object, omp_ipr_fr_name, NULL), "cuda"), "wrong name");
  CHECK(omp_get_interop_ptr(object, omp_ipr_targetsync, NULL), "no stream");
  CHECK(omp_get_interop_ptr(object, omp_ipr_device_context, NULL), "no context");
#pragma omp interop use(object)
#pragma omp interop destroy(object)

  long *pinned = llvm_omp_target_alloc_host(8, 0), *managed = llvm_omp_target_alloc_shared(8, 0), sum = 0;
  *pinned = 3, *managed = 4;
#pragma omp target teams distribute parallel for is_device_ptr(pinned, managed) reduction(+: sum)
  for (long i = 0; i < 100000; i++) sum += *pinned * *managed;
  CHECK(sum == 1200000, "wrong sum");
  llvm_omp_target_free_host(pinned, 0);
  llvm_omp_target_free_shared(managed, 0);
  return 0;
}
