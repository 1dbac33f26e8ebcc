package engine

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// A failure is the error of one task and of all that inherit it. Tasks that are
// ordered after it by a stream or by data inherit it even if they are submitted
// later, until the program has seen it. So the outcome does not depend on timing.
type failure struct {
	error
	clock  *atomic.Uint64
	time   uint64
	seenAt atomic.Uint64 // 0 until it is seen
}

// unseenFailures holds those of one device, and some that have been seen since.
type unseenFailures struct {
	mu   probe.Mutex
	list []*failure
}

func (d *Device) newFailure(op *opHeader, err error) *failure {
	clock, u := &d.runtime.backlog.clock, &d.unseen
	f := &failure{error: d.wrapFor(op, err), clock: clock, time: clock.Add(1)}
	d.runtime.options.Logger.Debug("ferry: an operation failed", "error", f.error)
	u.mu.Lock("failures")
	defer u.mu.Unlock()
	if len(u.list) == cap(u.list) {
		u.list = slices.DeleteFunc(u.list, (*failure).seen)
		u.list = slices.Grow(u.list, len(u.list))
	}
	u.list = append(u.list, f)
	return f
}

func (d *Device) wrapFor(op *opHeader, err error) error {
	if op.label != "" {
		err = fmt.Errorf("%s: %w", op.label, err)
	}
	return d.wrap(op.name, err)
}

// takeFailure returns the first failure that has not been seen, and marks them all as seen.
func (rt *Runtime) takeFailure() error {
	var first *failure
	for _, d := range rt.devices {
		d.unseen.mu.Lock("failures")
		for _, f := range d.unseen.list {
			if !f.seen() && (first == nil || f.time < first.time) {
				first = f
			}
			_ = markSeen(f)
		}
		d.unseen.list = nil
		d.unseen.mu.Unlock()
	}
	if first == nil {
		return nil
	}
	return first.error
}

func (f *failure) seen() bool { return f.seenAt.Load() != 0 }

func (f *failure) seenBefore(time uint64) bool { return f.seen() && f.seenAt.Load() < time }

// asFailure returns the failure that a task's future ended with, or nil.
func asFailure(err error) *failure {
	f, _ := err.(*failure) //nolint:errorlint // a failure is never wrapped
	return f
}

// withoutSeeing returns the error that the program gets for a future's.
func withoutSeeing(err error) error {
	if f := asFailure(err); f != nil {
		return f.error
	}
	return err
}

// markSeen is withoutSeeing, but notes that the program has the error.
func markSeen(err error) error {
	if f := asFailure(err); f != nil {
		f.seenAt.CompareAndSwap(0, f.clock.Add(1))
	}
	return withoutSeeing(err)
}

// isSettled reports whether a task has ended and has no error left to hand on.
func isSettled(f *queue.Future) bool {
	done, err := f.Poll()
	return done && (err == nil || asFailure(err).seen())
}
