// Rule: the memory routines copy between any two devices, with offsets, and
// answer bad arguments with their error value.
// expect-stderr: omp_target_disassociate_ptr
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

enum { N = 300000 };

int main(void) {
  int host = omp_get_initial_device(), *in = malloc(N * sizeof *in), *out = omp_target_alloc(N * sizeof *out, host);
  for (int i = 0; i < N; i++) in[i] = i;
  size_t bytes = (N - 1) * sizeof(int);
  int *a = omp_target_alloc(N * sizeof *a, 0), *b = omp_target_alloc(N * sizeof *b, 0), *c = omp_target_alloc(N * sizeof *c, 1);
  CHECK(!omp_target_memcpy(a, in, bytes, 0, sizeof(int), 0, host) && !omp_target_memcpy(b, a, bytes, 0, 0, 0, 0) &&
        !omp_target_memcpy(c, b, bytes, sizeof(int), 0, 1, 0) && !omp_target_memcpy(out, c, bytes, 0, sizeof(int), host, 1),
        "a copy failed");
  for (int i = 0; i < N - 1; i++) CHECK(out[i] == i + 1, "a copy moved the wrong bytes");
  CHECK(omp_target_memcpy(NULL, in, 4, 0, 0, 0, host) && !omp_target_alloc(0, 0), "a bad argument was accepted");

  CHECK(!omp_target_associate_ptr(in, a, 64, 8, 0) && !omp_target_associate_ptr(in, a, 64, 8, 0), "associate failed");
  CHECK(omp_target_associate_ptr(in, b, 64, 0, 0), "a second association was accepted");
  CHECK(omp_get_mapped_ptr(in + 1, 0) == a + 3 && !omp_get_mapped_ptr(in, 1), "the association has the wrong address");
  CHECK(omp_target_disassociate_ptr(in + 1, 0) && !omp_target_disassociate_ptr(in, 0) && omp_target_disassociate_ptr(in, 0),
        "disassociate accepted the wrong pointer");
  omp_target_free(a, 0), omp_target_free(b, 0), omp_target_free(c, 1), omp_target_free(out, host), omp_target_free(NULL, 0);
  return 0;
}
