// Follows a null pointer in a kernel, or maps memory that is not there.
int main(int argc, char **argv) {
  int *volatile nowhere = (int *)(argc > 1 ? 4096L : 0L), *p = nowhere;
  if (argc > 1) {
#pragma omp target enter data map(to: p[0:4])
  }
#pragma omp target is_device_ptr(p)
  *p = 1;
  return 0;
}
