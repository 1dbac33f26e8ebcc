// go:build linux && amd64

// Holds a thread at a finding while ferry check has gdb look at it.
#include "debugger.h"

#include <errno.h>
#include <unistd.h>

#include "shim.h"

// Its name is in the user's backtrace.
static void ferry_stopped_at_finding(int socket) {
  char nothing;
  while (read(socket, &nothing, 1) < 0 && errno == EINTR) continue;
}

void ferry_await_debugger(int socket) { ferry_call_past_go(socket, 0, 0, ferry_stopped_at_finding); }
