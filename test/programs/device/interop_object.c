// Rule: interop gives an object that knows its device, waits for its dependences, and
// is omp_interop_none once destroyed.
// llvm22: fails
// since-clang: 22 the libraries of earlier ones lack routines that it calls
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(ok, why) \
  do { if (!(ok)) { fprintf(stderr, "FAIL: %s\n", why); _Exit(1); } } while (0)

int ompx_interop_add_completion_callback(omp_interop_t, void (*)(omp_interop_t, void *), void *);

static void append(omp_interop_t object, void *digits) { *(int *)digits = *(int *)digits * 10 + 2; }

int main(void) {
  int digits = 0, code = 99;
  omp_interop_t object = omp_interop_none;
#pragma omp target nowait depend(out: digits) map(tofrom: digits)
  digits = 1;
#pragma omp interop init(targetsync: object) device(2) depend(in: digits)
  CHECK(object != omp_interop_none && digits == 1, "init gave no object, or did not wait");
  CHECK(omp_get_interop_int(object, omp_ipr_device_num, &code) == 2 && code == omp_irc_success, "wrong device");
  CHECK(!omp_get_interop_int(object, omp_ipr_fr_name, &code) && code == omp_irc_type_str, "wrong type accepted");
  CHECK(!omp_get_interop_ptr(object, omp_ipr_targetsync, &code) && code == omp_irc_no_value, "a host device has a stream");
  CHECK(!omp_get_interop_int(object, 5, &code) && code == omp_irc_out_of_range, "no such property");
  CHECK(!strcmp(omp_get_interop_name(object, omp_ipr_vendor), "vendor"), "wrong name");
  CHECK(!strcmp(omp_get_interop_rc_desc(object, omp_irc_success), "success"), "wrong description");
  ompx_interop_add_completion_callback(object, append, &digits);
#pragma omp interop use(object)
#pragma omp interop destroy(object)
  CHECK(digits == 12 && object == omp_interop_none, "the callback did not run once, or the object remains");
  CHECK(!omp_get_interop_int(object, omp_ipr_device_num, &code) && code == omp_irc_empty, "not empty");
  return 0;
}
