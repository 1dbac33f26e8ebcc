// Rule: a target data that returns a device address ends every mapping that it began,
// that of the pointer too, with or without a mapper.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

struct cell { long value, unmapped; };
#pragma omp declare mapper(struct cell c) map(c.value)

static long *numbers;
static struct cell *cells;

int main(void) {
  numbers = calloc(8, sizeof *numbers);
  cells = calloc(8, sizeof *cells);
  for (int round = 1; round <= 2; round++) {
    long *n = numbers;
    struct cell *c = cells;
#pragma omp target data map(numbers[2:4], cells[2:4]) use_device_addr(numbers[2:4], cells[2:4])
#pragma omp target
    n[3]++, c[3].value++;
    CHECK(numbers[3] == round && cells[3].value == round, "a write was lost");
    CHECK(!omp_target_is_present(numbers + 2, 0) && !omp_target_is_present(cells + 2, 0), "the data is still mapped");
    CHECK(!omp_target_is_present(&numbers, 0) && !omp_target_is_present(&cells, 0), "a pointer is still mapped");
  }
  return 0;
}
