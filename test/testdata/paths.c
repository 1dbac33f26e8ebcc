// Uploads one large array again and again, by two call paths.
#include <stdlib.h>

enum { COUNT = 1 << 18, ROUNDS = 50 };

__attribute__((noinline)) static double sum_up(const double *field) {
  double sum = 0;
#pragma omp target map(to : field[0 : COUNT]) map(sum)
  sum = field[0] + field[COUNT - 1];
  return sum;
}

__attribute__((noinline)) static double solve(const double *field) { return sum_up(field) + 1; }

int main(void) {
  double *field = calloc(COUNT, sizeof *field), total = 0;
  for (int round = 0; round < ROUNDS; round++) total += solve(field);
  total += sum_up(field);
  return total != ROUNDS;
}
