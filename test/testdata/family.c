// Offloads before, within and after its children, and then ends as its argument says.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { REGIONS = 500, NOBODY = 65534 };

static void offload(void) {
  for (int i = 0, x = 0; i < REGIONS; i++) {
#pragma omp target map(x)
    x++;
  }
}

static void start_child(void) {
  if (fork()) return;
  if (!chdir("/")) execl("/proc/self/exe", "child", "child", NULL);
  _exit(1);
}

static void await_children(void) {
  for (int status; wait(&status) > 0;)
    if (status) exit(1);
}

int main(int count, char **arguments) {
  const char *role = count > 1 ? arguments[1] : "";
  if (!strcmp(role, "child")) return offload(), 0;
  if (!strcmp(role, "setuid") && setuid(NOBODY)) return 1;
  if (!fork()) return offload(), 0;
  await_children();
  offload();
  if (!strcmp(role, "stranger")) unsetenv("_FERRY_TIMELINE");  // so the children start runs of their own, as ranks do
  start_child(), start_child();
  offload();
  await_children();
  if (!strcmp(role, "kill")) raise(SIGKILL);
  if (!strcmp(role, "crash")) {
#pragma omp target
    abort();
  }
  return 0;
}
