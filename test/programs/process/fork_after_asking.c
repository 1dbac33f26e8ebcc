// Rule: to count the devices or to pause them is no use of one, so a child that is forked afterwards can offload.
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

static int runs_on_last_of(int count) {
  int device = -1;
#pragma omp target map(from : device) device(count - 1)
  device = omp_get_device_num();
  return device == count - 1 && omp_get_num_devices() == count;
}

int main(void) {
  int count = omp_get_num_devices(), status;
  if (omp_get_initial_device() != count || omp_pause_resource_all(omp_pause_soft)) return 2;
  if (!fork()) return !runs_on_last_of(count);
  return wait(&status) < 0 || status || !runs_on_last_of(count);
}
