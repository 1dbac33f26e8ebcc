// Rule: a strided update of no elements does nothing, and one of very many moves them all.
// since-clang: 22 earlier versions send a strided section as a contiguous one
// llvm22: fails
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { LONG = 150000 };
static int m[4][6], wide[2 * LONG], other[2 * LONG];

int main(int argc, char **argv) {
  int none = argc - 1, negative = argc - 3, *never = NULL;
#pragma omp target enter data map(to : m, wide, other)
  m[0][0] = m[1][2] = wide[0] = 1;
#pragma omp target update from(wide[0 : none : 2])
#pragma omp target update from(wide[0 : negative : 2])
#pragma omp target update from(present : never[0 : 4 : 2])
#pragma omp target update from(m[0 : none : 2][0 : 2 : 2])
#pragma omp target update from(m[1 : 2 : 2][2 : none : 2])
#pragma omp target update from(m[1 : negative : 2][2 : 2 : 2])
  CHECK(m[0][0] && m[1][2] && wide[0], "an empty section moved something");

  for (int i = 0; i < 2 * LONG; i++) wide[i] = other[i] = 1;
#pragma omp target update from(wide[0 : LONG : 2], other[0 : LONG : 2]) nowait
#pragma omp taskwait
  for (int i = 0; i < 2 * LONG; i++) CHECK(wide[i] == i % 2 && other[i] == i % 2, "a long section has a wrong element");
  return 0;
}
