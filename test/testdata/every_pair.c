// Copies between each pair of devices, after a kernel on the first. It logs each device's number among the GPU's launches.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int count = omp_get_num_devices();
  printf("%d devices\n", count);
  for (int from = 0; from < count; from++) {
    FILE *log = fopen(getenv("SIMULATOR_LOG"), "a");
    fprintf(log, "device %d\n", from);
    fclose(log);
    int *source = omp_target_alloc(4, from);
#pragma omp target device(from) is_device_ptr(source)
    *source = 100 + from;
    for (int to = 0; to < count; to++) {
      int *copy = omp_target_alloc(4, to), value = 0;
      if (omp_target_memcpy(copy, source, 4, 0, 0, to, from) || omp_target_memcpy(&value, copy, 4, 0, 0, count, to)) return 1;
      if (value != 100 + from) return 2;
      omp_target_free(copy, to);
    }
    omp_target_free(source, from);
  }
}
