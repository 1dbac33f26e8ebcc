package omp

import (
	"time"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/queue"
)

// A deferral is a nowait directive that a stream actor is running.
type deferral struct {
	directive *directive
	done      *queue.Future
	queries   int // libomp makes one at a time
}

// minDeferredBytes takes about as long to copy as it takes to hand a directive
// to another thread and hear back.
const minDeferredBytes = 1 << 20

// worthDeferring reports whether a nowait directive should go to a stream actor.
// The caller is a helper thread of libomp, which has already deferred the task.
// If the work is brief, that thread would only wait for it, so it does it itself.
func (d *directive) worthDeferring(call *abi.Call) bool {
	if !d.device.Info().Immediate {
		return true
	}
	_, _, sizes, _ := call.Maps.Columns()
	var total uint64
	for _, size := range sizes {
		total += size
	}
	return total >= minDeferredBytes
}

// defers hands a nowait directive to a stream actor if that is worth it, and reports whether it has.
func (d *directive) defers(call *abi.Call) bool {
	if !d.worthDeferring(call) {
		return false
	}
	if d.MakeList(); d.next.run != 0 {
		return false // its later parts need the rows, which do not outlast the call
	}
	r, t := d.runtime, d.thread
	t.directives[t.depth] = &directive{runtime: r, thread: t}
	handle := r.handles.Add(1)
	r.deferred.Store(handle, &deferral{directive: d, done: d.device.Submit(&d.Construct)})
	*raw.Pointer[uint64](call.AsyncSlot) = handle
	return true
}

// libomp asks again at once, in turn with its other tasks. For long work that would
// take a processor from the program, so after some queries each waits a moment.
const (
	eagerQueries  = 32
	queryPatience = 50 * time.Microsecond
)

// Query is __tgt_target_nowait_query. It clears the slot once the directive has ended.
func (r *Runtime) Query(slot uintptr) Status {
	handle := raw.Pointer[uint64](slot)
	pending, known := r.deferred.Load(*handle)
	if !known {
		return r.fatalf("__tgt_target_nowait_query: %#x is not the handle of a deferred directive", *handle)
	}
	if pending.queries++; pending.queries > eagerQueries {
		select {
		case <-pending.done.Done():
		case <-time.After(queryPatience):
		}
	}
	done, err := pending.done.Poll()
	if !done {
		return OK
	}
	r.deferred.Delete(*handle)
	if *handle = 0; err != nil {
		return pending.directive.fatal(err)
	}
	return OK
}
