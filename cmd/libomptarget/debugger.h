// What ferry check --gdb needs of a process.
#pragma once

#include <sys/types.h>

// Notes that the calling thread has faulted or aborted, and returns the seconds that it may wait for its report.
int ferry_note_fatal_mistake(int usual_patience);
// Returns that thread, whose finding another one makes, or else the calling one.
pid_t ferry_thread_at_fault(void);
// Returns when the socket's other end is closed. Until then a debugger can unwind the thread into the program.
void ferry_await_debugger(int socket);
