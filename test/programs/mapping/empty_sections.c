// Rule: a section without storage is no error and moves nothing, in any directive.
// llvm22: fails
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

struct series {
  int length;
  float *samples;
};
#pragma omp declare mapper(struct series one) map(one, one.samples[0 : one.length])

int main(int argc, char **argv) {
  int n = 100, negative = argc - 3, ran = 0, a[8] = {0};
  double *never = argc > 9 ? calloc(n, sizeof *never) : NULL;
  struct series *none = NULL, some[2] = {{n, NULL}, {negative, (float *)a}};

#pragma omp target enter data map(to : never[0 : n], none[0 : n], a)
#pragma omp target enter data map(present, to : never[5 : n])
  a[3] = 1;
#pragma omp target update from(never[0 : n], none[1 : n], a[3 : negative])
#pragma omp target update to(present : never[2 : n], some[0 : negative])
#pragma omp target data map(tofrom : never[1 : n]) map(always, from : a[3 : negative])
#pragma omp target map(tofrom : never[0 : n], none[0 : 2], some, ran)
  ran = !never && !none && !some[0].samples;
  CHECK(ran, "a null pointer is not null on the device");
#pragma omp target exit data map(delete : never[0 : n], none[0 : n], a[4 : negative])
  CHECK(a[3] == 1 && omp_target_is_present(a, 0), "an empty section moved or released its array");
#pragma omp target exit data map(release : a)
  CHECK(!omp_target_is_present(a, 0), "an empty section kept its array");
  return 0;
}
