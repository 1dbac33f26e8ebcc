// usage: regions fresh|present COUNT
#include <stdlib.h>

int main(int argc, char **argv) {
  long a[64] = {0}, b[8] = {0}, c[100] = {0}, sum = 0;
#pragma omp target data map(to : a, b, c, sum) if (argv[1][0] == 'p')
  for (int i = atoi(argv[2]); i > 0; i--) {
#pragma omp target map(tofrom : a, sum) map(to : b, c)
    sum += a[0] += b[0] + c[0];
  }
}
