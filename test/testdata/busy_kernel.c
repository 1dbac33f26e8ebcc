// Spends its time in one function of a kernel. With an argument it crashes there, in a deferred region that runs in place.
#pragma omp begin declare target
__attribute__((noinline)) static double busy_function(int i, int *target) {
  double x = i;
  for (int k = 0; k < 20000; k++) x = x / 3 + k;
  return x + *target;
}
#pragma omp end declare target

int main(int argc, char **argv) {
  double total = 0;
  int one = 1;
  for (int round = 0; round < 200; round++) {
    int *target = argc > 1 && round == 199 ? 0 : &one;
#pragma omp target teams distribute parallel for reduction(+ : total) is_device_ptr(target) nowait
    for (int i = 0; i < 16; i++) total += busy_function(i, target);
#pragma omp taskwait
  }
  return total <= 0;
}
