//go:build linux && amd64 && cgo

package guest

// #include "guest.h"
import "C"

import (
	"runtime"
	"strings"
)

// A Technique depends on the insides of Go, glibc or libomp.
type Technique struct {
	Name      string
	IsInForce bool
	Without   string // what holds otherwise
}

// Techniques tries each. It is for a process that does nothing else, from one of its own threads.
func Techniques() []Technique {
	version, _, _ := strings.Cut(runtime.Version(), "-")
	return []Technique{
		{
			"the runtime of " + version + " is fitted", bool(C.ferry_go_starts_late()),
			"Go starts with the program and heeds GODEBUG, takes more threads and addresses, and upsets valgrind; no forked child can offload",
		},
		{"Go installs no signal handler", bool(C.ferry_handlers_are_untouched()), "Go reports the program's faults"},
		{"Go's stacks have room for handlers", stackStaysLarge(), "a handler that interrupts a directive may crash"},
		{"a thread's stack is looked up once", bool(C.ferry_remembers_stack()), "a directive on a fiber takes 200 µs"},
		{"sanitizers are told of calls into Go", bool(C.ferry_is_in_sight()), "ThreadSanitizer reports false races"},
		{"glibc does not count ferry's threads", bool(C.ferry_threads_are_uncounted()), "a process whose main calls pthread_exit never ends"},
		{"images load under the loader's lock", bool(C.ferry_loader_lock_holds()), "a first directive may deadlock with dlopen"},
	}
}

// stackStaysLarge tells whether collections undo stack.Reserve. Each would halve the stack.
func stackStaysLarge() bool {
	var memory runtime.MemStats
	for range 4 {
		runtime.GC()
	}
	runtime.ReadMemStats(&memory)
	return memory.StackInuse >= 1<<20
}
