// What ferry check and ferry profile need from signals. Nothing here runs unless they are on.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

// Catches the signals that would end the program, but for those that it handles or ignores itself.
void ferry_catch_signals(bool watches);
// From now on, such a signal waits for ferry_let_die.
void ferry_hold_death(void);
// Waits for such a signal, and returns the address of its fault, or 0. The program ends at ferry_let_die, or soon
// anyway.
uintptr_t ferry_await_death(void);
void ferry_let_die(void);

// These mirror check.Watcher. ferry_watch returns NULL if too many are in use.
bool ferry_watch_works(void);
struct ferry_watch *ferry_watch(uintptr_t pages, const uint8_t *marks, size_t count, long accesses);
uintptr_t ferry_stop_watch(struct ferry_watch *watch, uint8_t *marks);

// Each reports whether the signal belonged to a watch.
bool ferry_watched_fault(uintptr_t address, void *context);
bool ferry_watched_step(void *context);

#pragma GCC visibility pop
