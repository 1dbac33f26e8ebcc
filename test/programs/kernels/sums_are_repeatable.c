// Rule: a reduction rounds the same way at every launch, whichever threads run it, with the launching thread's rounding mode.
// env: OMP_NUM_THREADS=7
// flags: -lm -frounding-math
#include <fenv.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: line %d: %s\n", __LINE__, why); _Exit(1); } } while (0)

enum { N = 1 << 15 };

static float sum(void) {
  float total = 0.1F;
#pragma omp target parallel for reduction(+ : total)
  for (int i = 1; i <= N; i++) total += 1.0F / i;
#pragma omp target teams distribute num_teams(5) reduction(+ : total)
  for (int i = 1; i <= N; i++) total += 3.0F / i;
  return total;
}

int main(void) {
  float nearest = sum();
  fesetround(FE_UPWARD);
  float upward = sum();
  CHECK(upward > nearest, "the rounding mode was ignored");
  for (int round = 0; round < 300; round++) {
    fesetround(round % 2 ? FE_UPWARD : FE_TONEAREST);
    CHECK(sum() == (round % 2 ? upward : nearest), "a sum differs between launches");
  }
  return 0;
}
