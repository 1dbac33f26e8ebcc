// usage: device_faults MISTAKE
// Mistakes that show on any device.
#include <omp.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
  char data[64] = {0}, *block = omp_target_alloc(32, 0), *volatile nothing = NULL, *null = nothing;
  int host = omp_get_initial_device();
  if (!strcmp(argv[1], "copy-over")) omp_target_memcpy(block, data, 40, 0, 0, 0, host);
  if (!strcmp(argv[1], "copy-under")) omp_target_memcpy(data, block - 8, 16, 0, 0, host, 0);
  if (!strcmp(argv[1], "absent")) {
#pragma omp target enter data map(present, to: data)
  }
  if (!strcmp(argv[1], "fault")) {
#pragma omp target is_device_ptr(null)
    *null = 1;
  }
  if (!strcmp(argv[1], "abort")) {  // as LLVM's runtime does when a GPU's kernel faults
#pragma omp target
    abort();
  }
  omp_target_free(block, 0);
}
