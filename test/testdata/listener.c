// Prints 0 when it is ready, and then the number of each signal, until SIGTERM. SIGTSTP stops it.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void print(int number) {
  char line[16];
  if (write(1, line, snprintf(line, sizeof line, "%d\n", number)) < 0) _exit(1);
}

int main(void) {
  int ready = 1;
#pragma omp target map(ready)
  ready = 0;
  for (int number = 1; number < NSIG; number++)
    if (number != SIGTERM && number != SIGTSTP) sigaction(number, &(struct sigaction){.sa_handler = print}, NULL);
  for (print(ready);;) pause();
}
