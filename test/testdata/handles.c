// Prints what an interop object says of each device, twice, as the second one is made from the first.
#include <omp.h>
#include <stdio.h>

int main(void) {
  for (int i = 0; i < 2 * omp_get_num_devices(); i++) {
    omp_interop_t object = omp_interop_none;
#pragma omp target device(i / 2) map(i)
    i += 0;
#pragma omp interop init(targetsync: object) device(i / 2)
    printf("%s %s %ld %s\n", omp_get_interop_str(object, omp_ipr_fr_name, NULL), omp_get_interop_str(object, omp_ipr_vendor_name, NULL),
           (long)omp_get_interop_ptr(object, omp_ipr_device, NULL), omp_get_interop_ptr(object, omp_ipr_targetsync, NULL) ? "stream" : "none");
#pragma omp interop use(object)
#pragma omp interop destroy(object)
  }
}
