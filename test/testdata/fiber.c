// Runs regions on a fiber of the main thread, and prints how often they have read a file.
#define _GNU_SOURCE 1
#include <stdio.h>
#include <ucontext.h>

static long reads_so_far(void) {
  long reads = -1;
  FILE *file = fopen("/proc/thread-self/io", "r");
  if (file && fscanf(file, "%*s %*d %*s %*d syscr: %ld", &reads) == 1) fclose(file);
  return reads;
}

static int count;

static void region(void) {
#pragma omp target map(count)
  count++;
}

int main(void) {
  static char stacks[2][1 << 20];
  region();
  long before = reads_so_far();
  for (int i = 0; i < 1000; i++) {
    ucontext_t scheduler, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stacks[i % 2], .ss_size = sizeof *stacks}, fiber.uc_link = &scheduler;
    makecontext(&fiber, region, 0);
    swapcontext(&scheduler, &fiber);
  }
  printf("reads=%ld\n", before < 0 ? -1 : reads_so_far() - before);
  return count != 1001;
}
