//go:build linux && amd64 && cgo

// Package workers is the one pool of threads on which a process runs the loops of its kernels and
// its deferred directives. They are C's threads, as the program's code runs on them. workers.h has the interface.
package workers

// #cgo CFLAGS: -O2 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE -fvisibility=hidden
import "C"
