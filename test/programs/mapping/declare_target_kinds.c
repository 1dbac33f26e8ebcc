// Rule: declare target variables have one copy per device, link variables are
// mapped on demand, and an indirect function pointer is translated.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

int counter = 5, linked[4] = {1, 2, 3, 4};
#pragma omp declare target enter(counter) link(linked)
int where(void) { return omp_is_initial_device() ? -1 : 1; }
int twice(void) { return omp_is_initial_device() ? -2 : 2; }
#pragma omp declare target enter(where, twice) indirect

int main(void) {
  counter = 0;
#pragma omp target map(tofrom: counter)
  counter++;
  CHECK(counter == 0, "a variable with an infinite count was copied back");
#pragma omp target update from(counter)
  CHECK(counter == 6, "the device did not start from the initializer");

  CHECK(!omp_target_is_present(linked, 0), "a link variable is present unmapped");
#pragma omp target map(tofrom: linked)
  linked[3] += 10;
  CHECK(linked[3] == 14 && !omp_target_is_present(linked, 0), "the link variable was not mapped and released");

  int (*f)(void) = where, (*g)(void) = twice, seen = 0;
#pragma omp target map(from: seen)
  seen = 10 * f() + g();
  CHECK(seen == 12, "a function pointer was not translated");
  return 0;
}
