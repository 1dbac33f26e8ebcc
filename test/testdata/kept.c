// Prints which blocks stay with the runtime once they have been unmapped.
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static size_t available(void) {
  size_t bytes, total;
  if (((int (*)(size_t *, size_t *))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemGetInfo_v2"))(&bytes, &total)) abort();
  return bytes;
}

static void map(const char *name, size_t size) {
  char *bytes = malloc(size);
  size_t before = available();
#pragma omp target map(alloc : bytes[0 : size])
  bytes[size - 1] = 1;
  if (available() < before) printf("%s ", name);
}

int main(void) {
  omp_target_is_present(main, 0);  // loads the image
  map("small", 1000);
  map("medium", 1 << 20);
  map("large", 100 << 20);
}
