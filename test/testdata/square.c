// A library for a host that knows nothing of OpenMP.
#include <omp.h>

int device_count(void) { return omp_get_num_devices(); }

// Returns -1 unless a device has done the work.
int square(int x) {
#pragma omp target teams distribute parallel for map(x) num_teams(2)
  for (int i = 0; i < 1; i++) x = omp_is_initial_device() ? -1 : x * x;
  return x;
}
