package runtime

// guestMarkUsable tells valgrind that memory may be read and written, and does nothing without it. It takes Go's
// stacks for C's, but Go copies what lies between their variables, and uses them for other things once they are free.
func guestMarkUsable(begin, size uintptr)

// guestYield sleeps under valgrind. That runs one thread at a time, and one that only yields can starve the others for minutes.
func guestYield()
