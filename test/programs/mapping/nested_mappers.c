// Rule: mappers nest, and a modifier on the clause applies to all that they map.
// flags: -fopenmp-extensions
// llvm22: fails
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

typedef struct { int n; int *v; } row;
typedef struct { int n; row *rows; } matrix;
#pragma omp declare mapper(row r) map(r, r.v[0:r.n])
#pragma omp declare mapper(matrix m) map(m, m.rows[0:m.n])

int main(void) {
  int cells[3][2] = {{1, 2}, {3, 4}, {5, 6}}, sum = 0;
  row rows[3] = {{2, cells[0]}, {2, cells[1]}, {2, cells[2]}};
  matrix m = {3, rows};
#pragma omp target data map(ompx_hold, tofrom: m)
  {
#pragma omp target exit data map(delete: m)
    cells[2][1] = 60;
#pragma omp target map(always, to: m) map(tofrom: sum)
    for (int i = 0; i < m.n; i++) sum += m.rows[i].v[1]++;
    CHECK(sum == 66 && cells[0][1] == 2, "always did not refresh the pointees");
#pragma omp target update from(m)
    CHECK(cells[0][1] == 3, "update did not follow the mapper");
  }
  CHECK(cells[2][1] == 61 && m.rows == rows && rows[1].v == cells[1], "the deep copy came back wrong");
  CHECK(!omp_target_is_present(&m, 0) && !omp_target_is_present(rows, 0) && !omp_target_is_present(cells[1], 0),
        "something is still mapped");
  return 0;
}
