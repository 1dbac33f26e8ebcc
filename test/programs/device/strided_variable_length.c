// Rule: a strided update moves the named elements, also when its length is not a constant.
// llvm22: fails
// since-clang: 22 earlier ones pass a strided section as a contiguous one
#include <stdio.h>

int main(int argc, char **argv) {
  int a[64] = {0}, m[8][8] = {{0}};
  for (int n = argc - 1; n < 5; n++) {
#pragma omp target data map(from: a, m)
    {
#pragma omp target
      for (int i = 0; i < 64; i++) a[i] = m[i / 8][i % 8] = 0;
      for (int i = 0; i < 64; i++) a[i] = m[i / 8][i % 8] = 1;
#pragma omp target update to(a[1:n:3])
#pragma omp target update to(m[0:2:2][0:n:2])
    }
    for (int i = 0; i < 64; i++)
      if (a[i] != (i % 3 == 1 && i < 3 * n) || m[i / 8][i % 8] != ((i / 8 == 0 || i / 8 == 2) && i % 2 == 0 && i % 8 < 2 * n))
        return fprintf(stderr, "FAIL: element %d of %d\n", i, n), 1;
  }
  return 0;
}
