// With CALLS_HOST, its image calls the host as LLVM's GPU libc does.
#include <omp.h>
#include <stdio.h>

#include "call_host.h"

int main(void) {
#pragma omp target
  CALL_HOST();
  printf("%d devices\n", omp_get_num_devices());
}
