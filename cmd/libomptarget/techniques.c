// go:build linux && amd64

// ferry info loads the library into a shell with this variable set, and so learns what holds of this build on this
// system.
#include <unistd.h>

#include "_cgo_export.h"
#include "libomp.h"

__attribute__((constructor)) static void answer_ferry_info(void) {
  if (!getenv("_FERRY_LIST_TECHNIQUES")) return;
  __tgt_rtl_init();
  ferry_enter();
  ferry_marks_calls = true;  // so that the trial of that has something to see
  ferryListTechniques(ferry_reads_dependences());
  _exit(0);
}
