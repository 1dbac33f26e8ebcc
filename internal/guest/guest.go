//go:build amd64

// Package guest fits the Go runtime to life inside a C program.
package guest

import (
	"runtime"
	"sync/atomic"
	"unsafe"
)

// ReserveStack makes room for the program's signal handlers, which run on whatever stack
// they interrupt. It grows the goroutine's stack to 1 MiB and touches none of it. The
// stack stays that large only with the setting gcshrinkstackoff=1.
func ReserveStack()

// Go starts a goroutine that may touch the program's memory, and so may meet its signal handlers.
func Go(run func()) {
	go func() {
		ReserveStack()
		run()
	}()
}

// threadRecord returns the runtime's record of the calling thread.
func threadRecord() *Record

// A Record is the start of a thread's record.
type Record [64]struct{ low, high uint32 }

// SkipStartupCheck spares the calling thread's later calls from C a lock that all threads share.
// It reports whether the thread is spared. copyInC must copy a record in one call of C.
//
// Go 1.26 makes sure that its start has ended by receiving from a channel, in each call
// from C that is not within a call to C. So this counts one more call to C as in progress.
// Go exports no name for that count. It is found as the one that rises only during a call,
// right after the total of such calls.
func SkipStartupCheck(copyInC func(dst, src unsafe.Pointer)) (spared bool) {
	record, during := threadRecord(), new(Record)
	before := *record
	copyInC(unsafe.Pointer(during), unsafe.Pointer(record))
	for i := 1; i < len(record); i++ {
		rose := func(r *Record, i int) bool { return r[i].low == before[i].low+1 }
		if rose(during, i-1) && rose(record, i-1) && rose(during, i) && record[i].low == before[i].low {
			record[i].low = max(record[i].low, 1)
			return true
		}
	}
	return false
}

// ballast is never touched, so it takes no memory. It keeps the collector from tracing
// a small table again after every 4 MiB of short-lived entries (bench -w churn).
var ballast []byte //nolint:unused // being reachable is its job

// Prepare is called once, at the start.
func Prepare() { ballast = make([]byte, 16<<20) }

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
