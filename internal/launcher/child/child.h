#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Returns the variable that the process was started with, given one that Go has read.
const char *ferry_original_variable(const char *seen);

// Replaces the process with a program, or returns why that has failed.
int ferry_become(const char *path, char **arguments, char **environment);

// Starts a child, which becomes the program once a byte arrives at channel[1], and answers there if it cannot.
// From then on this process passes its signals to the child.
pid_t ferry_fork_held(const char *path, char **arguments, char **environment, const int channel[2], bool outlives);
// Returns once the child has ended, and leaves it to be reaped. This process stops whenever job control stops the
// child.
void ferry_await_child(void);
