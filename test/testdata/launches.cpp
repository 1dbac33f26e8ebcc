// Launches of every mode and size, for comparing what two runtimes ask of the driver.
// Each word of the data names its array and its index, so a pointer's pointee says where it points.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __OPTIMIZE__
#define MANY 2000
#else
#define MANY 900  // unoptimized code has too many registers for more
#endif

static long a[4096], b[64];

#pragma omp begin declare target
volatile int calls;
long table[4] = {0xc0000, 0xc0001, 0xc0002, 0xc0003};
struct Counted {
  Counted() { calls = calls + 1; }
  ~Counted() { calls = calls - 1; }
};
Counted late;
[[gnu::init_priority(200)]] Counted early;
#pragma omp end declare target

long once(long x) { return x; }
long twice(long x) { return 2 * x; }
#pragma omp declare target enter(twice, once) indirect

int main() {
  for (long i = 0; i < 4096; i++) a[i] = 0xa0000 + i, b[i % 64] = 0xb0000 + i % 64;
  long *p = a, *inside = b + 9, sum = 0x50000, (*f)(long) = twice;
  double scale = 1.5;

#pragma omp target map(p[0:16]) map(to : b)
  p[0] = *inside * scale + calls + f(1);
  for (long n : (long[]){1, 100, 4000, 100000, 200000, 409599, 1 << 20}) {
#pragma omp target teams distribute parallel for map(p[0:4096])
    for (long i = 0; i < n; i++) p[i % 4096] = i;
#pragma omp target teams distribute parallel for thread_limit(MANY) map(a)
    for (long i = 0; i < n; i++) a[i % 4096] = i;
#pragma omp target teams distribute map(b)
    for (long i = 0; i < n; i++) {
#pragma omp parallel for
      for (int k = 0; k < 64; k++) b[k] = i;
    }
  }
#pragma omp target teams num_teams(7) thread_limit(50) map(b)
  b[omp_get_team_num()] = f(2);
#pragma omp target teams map(b)
  b[0] = 1;
#pragma omp target parallel num_threads(70) map(b)
  b[omp_get_thread_num()] = 1;
#pragma omp target teams distribute parallel for reduction(+ : sum) map(to : a)
  for (int i = 0; i < 4096; i++) sum += a[i];
  long *initialized = table + 1, *updated = table + 2;
  table[1] = table[2] = 0xd0000;
#pragma omp target update to(table[2:1])
#pragma omp target
  {
    long *block = (long *)malloc(sizeof *block);
    printf("%p %ld %ld\n", block, *initialized, *updated);
    free(block);
  }
#pragma omp target teams ompx_dyn_cgroup_mem(512) firstprivate(b) map(a)
  a[0] = b[1];
#pragma omp target teams ompx_bare num_teams(3) thread_limit(40) map(a)
  a[0] = 1;
}
