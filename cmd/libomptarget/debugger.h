// What ferry check --gdb needs of a process.
#pragma once

// Returns when the socket's other end is closed. Until then a debugger can unwind the thread into the program.
void ferry_await_debugger(int socket);
