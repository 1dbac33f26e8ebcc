// Closes all its descriptors between regions, and gives every number to a file of its own, which must stay empty and open.
#define _GNU_SOURCE 1
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NUMBERS = 100, REGIONS = 2000 };

static void offload(int device) {
  for (int i = 0, x = 0; i < REGIONS; i++) {
#pragma omp target map(x) device(device)
    x++;
  }
}

int main(void) {
  offload(0);
  closefrom(3);
  int own = memfd_create("own", 0);
  for (int number = 3; number < NUMBERS; number++) dup2(own, number);
  offload(1);
  for (int number = 3; number < NUMBERS; number++)
    if (lseek(number, 0, SEEK_END) != 0) return 1;
}
