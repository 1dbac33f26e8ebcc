//go:build linux && amd64 && cgo

// Package guest fits the Go runtime to life inside a C program. Whatever depends on the insides
// of Go or of glibc is here, or in the overlay beneath. docs/architecture.md has the whole scheme.
//
// Only the C library may import this: it changes how the whole of a binary starts threads.
package guest

/*
#cgo CFLAGS: -O2 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE
#cgo LDFLAGS: -ldl -Wl,-wrap,sigaction -Wl,-wrap,mmap
#cgo LDFLAGS: -Wl,-wrap,pthread_create -Wl,-wrap,pthread_attr_init -Wl,-wrap,pthread_getattr_np
#include "guest.h"
*/
import "C"

import (
	"math"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/guest/stack"
	_ "github.com/ferry/ferry/internal/workers" // its C code is called from here
)

func init() { C.ferry_restore_limits() }

// Getenv reads the environment as it was when the first device code was registered.
func Getenv(name string) string {
	return C.GoString(C.ferry_getenv((*C.char)(unsafe.Pointer(&append([]byte(name), 0)[0]))))
}

// Go starts a goroutine that may touch the program's memory, and so may meet its signal handlers.
func Go(run func()) {
	go func() {
		stack.Reserve()
		run()
	}()
}

// ballast is never touched, so it takes no memory. It keeps the collector from tracing
// a small table again after every 4 MiB of short-lived entries (bench -w churn).
var ballast []byte

// Prepare is called once, at the start.
func Prepare() {
	if !C.ferry_go_starts_late() { // so it has read the variables that are meant for other programs
		debug.SetGCPercent(100)
		debug.SetMemoryLimit(math.MaxInt64)
		runtime.GOMAXPROCS(runtime.NumCPU())
	}
	ballast = make([]byte, 16<<20)
}

var threads atomic.Int32

// maxProcessors bounds what each collection has to visit.
const maxProcessors = 256

// AddThread makes sure that Go has a processor for one more of the program's threads. Otherwise
// a thread that the system has preempted in Go keeps another from entering.
func AddThread() {
	if needed := int(threads.Add(1)) + 1; needed > runtime.GOMAXPROCS(0) && needed <= maxProcessors {
		runtime.GOMAXPROCS(min(2*needed, maxProcessors))
	}
}
