// Rule: a strided section may start anywhere, lie in a struct, and have any length.
// llvm22: fails
// since-clang: 22 earlier ones pass a strided section as a contiguous one
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { LONG = 200000 };
static struct { int tag, a[10]; } s;
static int line[12], grid[4][6], many[3 * LONG];

int main(void) {
#pragma omp target enter data map(to: s, line, grid, many)
#pragma omp target
  {
    s.tag = 1;
    for (int i = 0; i < 3 * LONG; i++) s.a[i % 10] = line[i % 12] = grid[i / 6 % 4][i % 6] = many[i] = 1;
  }
#pragma omp target update from(line[2:3:4])
  for (int i = 0; i < 12; i++) CHECK(line[i] == (i % 4 == 2), "a section with a lower bound");
#pragma omp target update from(grid[0:2:2][0:6])
  for (int i = 0; i < 24; i++) CHECK(grid[i / 6][i % 6] == (i / 6 % 2 == 0), "whole rows");
#pragma omp target update from(s.a[1:3:2])
  for (int i = 0; i < 10; i++) CHECK(s.a[i] == (i % 2 && i < 6) && !s.tag, "a member");
#pragma omp target update from(many[1:LONG:3])
  for (int i = 0; i < 3 * LONG; i++) CHECK(many[i] == (i % 3 == 1), "a long section");
  return 0;
}
