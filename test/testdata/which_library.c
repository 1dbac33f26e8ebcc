// Runs a region, and prints the path of each libomptarget in the process.
#define _GNU_SOURCE 1
#include <link.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int print(struct dl_phdr_info *file, size_t size, void *unused) {
  char *path = realpath(file->dlpi_name, NULL);
  if (path && strstr(path, "libomptarget")) puts(path);
  free(path);
  return 0;
}

int main(void) {
  int on_host = 1;
#pragma omp target map(from: on_host)
  on_host = omp_is_initial_device();
  dl_iterate_phdr(print, NULL);
  return on_host;
}
