// Rule: a lambda's captures refer to the device copies, and firstprivate
// storage is fresh for each region and never copied back.
// llvm22: fails
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

template <class F> static void offload(int n, F body) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) body(i);
}

struct Scaler {
  int factor = 3, out[8] = {};
  void run() {
#pragma omp target data map(tofrom: this[0:1])
    offload(8, [this](int i) { out[i] = factor * i; });
  }
};

int main() {
  int *data = new int[8](), offset = 100, weights[3] = {1, 2, 3};
#pragma omp target data map(tofrom: data[0:8]) map(to: offset)
  {
    offset = -1;
    offload(8, [data, &offset](int i) { data[i] = offset + i; });
    CHECK(data[7] == 0, "the lambda wrote to host storage");
  }
  CHECK(data[7] == 107, "the lambda did not see the device copies");

  Scaler scaler;
  scaler.run();
  CHECK(scaler.out[7] == 21, "a captured this was not translated");

  for (int round = 0; round < 3; round++) {
    int sum = 0;
#pragma omp target firstprivate(weights) map(from: sum)
    sum = weights[0]++ + weights[2]++;
    CHECK(sum == 4 && weights[0] == 1, "firstprivate storage was shared");
  }
}
