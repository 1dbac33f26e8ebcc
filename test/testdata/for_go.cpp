// Target regions that a Go program runs by name.
#include <omp.h>

#include <cstdio>

#pragma omp begin declare target
int counter = 40;
#pragma omp end declare target

extern "C" void saxpy(int n, float a, const float *x, float *y) {
#pragma omp target teams distribute parallel for map(to : x[ : n]) map(y[ : n])
  for (int i = 0; i < n; i++) y[i] += a * x[i];
}

namespace math {
double sum(long n, const double *x, double weight) {
  double total = 0;
#pragma omp target teams distribute parallel for map(to : x[ : n]) reduction(+ : total)
  for (long i = 0; i < n; i++) total += weight * x[i];
  return total;
}
}  // namespace math

template <class T>
void twice(T *x) {
#pragma omp target map(x[ : 1])
  x[0] *= 2;
}
template void twice(int *);
template void twice(double *);

void count(int *out) {
#pragma omp target map(out[ : 1])
  out[0] = ++counter;
#pragma omp target parallel for map(out[ : 2])
  for (int i = 0; i < 2; i++) out[i]++;
}

void shape(int *out) {
#pragma omp target teams map(out[ : 2])
#pragma omp parallel
  if (omp_get_team_num() == 0 && omp_get_thread_num() == 0) {
    out[0] = omp_get_num_teams();
    out[1] = omp_get_num_threads();
  }
}

void five_teams(int *out) {
#pragma omp target teams num_teams(5) thread_limit(2) map(out[ : 1])
  if (omp_get_team_num() == 0) out[0] = omp_get_num_teams();
}

#ifdef ON_HOST
struct Early {
  int threads = 0;
  Early() {
#pragma omp parallel num_threads(3) reduction(+ : threads)
    threads += omp_get_num_threads() == 3;
  }
} early;
#pragma omp declare target enter(early)

void greet() {
#pragma omp target
  printf("%d threads on device %d\n", early.threads, omp_get_device_num());
}
#endif

int main() {}
