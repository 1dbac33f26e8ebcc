// Eight threads each map and unmap two arrays, again and again.
int main(void) {
#pragma omp parallel num_threads(8)
  for (int i = 0; i < 20000; i++) {
    double a[64] = {0}, b[64];
#pragma omp target enter data map(to : a) map(alloc : b)
#pragma omp target exit data map(from : a) map(release : b)
  }
#pragma omp target
  ;
}
