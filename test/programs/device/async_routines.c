// Rule: the asynchronous routines are tasks, which their depend objects order, and
// which keep no array of the caller's.
// llvm22: fails
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

int main(void) {
  enum { ROWS = 8, COLUMNS = 16 };
  int host = omp_get_initial_device(), in[ROWS][COLUMNS], out[ROWS][COLUMNS] = {0};
  int *d = omp_target_alloc(sizeof in, 1);
  omp_depend_t order;
#pragma omp depobj(order) depend(inout: in)
#pragma omp task depend(out: in) shared(in)
  for (int i = 0; i < ROWS * COLUMNS; i++) in[i / COLUMNS][i % COLUMNS] = i;
  CHECK(!omp_target_memcpy_async(d, in, sizeof in, 0, 0, 1, host, 1, &order), "the copy was refused");
  CHECK(omp_target_memset_async(d, 0xff, sizeof in[0], 1, 1, &order) == d, "the fill was refused");
  size_t volume[] = {3, 4}, to[] = {1, 1}, from[] = {0, 2}, extents[] = {ROWS, COLUMNS};
  CHECK(!omp_target_memcpy_rect_async(out, d, sizeof(int), 2, volume, to, from, extents, extents, host, 1, 1, &order),
        "the rectangle was refused");
  volume[0] = volume[1] = 0;
#pragma omp taskwait
  for (int i = 0; i < ROWS * COLUMNS; i++) {
    int r = i / COLUMNS, c = i % COLUMNS, inside = r >= 1 && r < 4 && c >= 1 && c < 5;
    CHECK(out[r][c] == (!inside ? 0 : r == 1 ? -1 : in[r - 1][c + 1]), "wrong element");
  }
  return 0;
}
