// Defers chains of directives over present data, and prints the process's threads by name.
#include <dirent.h>
#include <stdio.h>

enum { CHAINS = 64, STEPS = 4 };

int main(void) {
  static long a[CHAINS][8];
#pragma omp target data map(a)
  for (int step = 0; step < STEPS; step++) {
    for (int c = 0; c < CHAINS; c++) {
      long *p = a[c];
#pragma omp target enter data map(to : p[0 : 8]) nowait depend(inout : p[0])
#pragma omp target nowait depend(inout : p[0])
      p[0]++;
#pragma omp target exit data map(from : p[0 : 8]) nowait depend(inout : p[0])
    }
    if (step == STEPS - 1) {
#pragma omp taskwait
    }
  }
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *task; (task = readdir(tasks));) {
    char path[300], name[32];
    snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
    FILE *file = fopen(path, "r");
    if (file && fgets(name, sizeof name, file)) fputs(name, stdout);
  }
  for (int c = 0; c < CHAINS; c++)
    if (a[c][0] != STEPS) return 1;
  return 0;
}
