// Two directives each fail a check on shared storage, many times over.
#pragma omp requires unified_shared_memory

int main(int argc, char **argv) {
  static int a[8], b[8];
#pragma omp target enter data map(to : a[0 : 4])
  for (int i = 0; i < 50 * argc; i++) {
#pragma omp target map(tofrom : a[2 : 4])
    a[5]++;
#pragma omp target map(present, tofrom : b)
    b[0]++;
  }
  return a[5] != 50 || b[0] != 50;
}
