// Package queue holds async-info futures and the operations that they order.
package queue

import (
	"sync/atomic"

	"github.com/ferry/ferry/internal/trace/probe"
)

// A Future stands for work that ends once, with or without an error. Any number
// of goroutines may wait for it or hang callbacks on it. The zero Future is
// pending. Every method but Wait is lock-free.
type Future struct {
	claimed   atomic.Bool
	err       error                    // written by the claimant before listeners becomes ended
	listeners atomic.Pointer[listener] // a stack, or ended
	done      atomic.Pointer[chan struct{}]
}

type listener struct {
	call func(error)
	next *listener
}

// ended replaces the listeners of a complete future.
var ended = new(listener)

// Completed returns a future that has already ended with err.
func Completed(err error) *Future {
	f := new(Future)
	f.Complete(err)
	return f
}

// Complete ends the future and runs its callbacks, oldest first. Only the first
// call counts, and it alone returns true.
func (f *Future) Complete(err error) bool {
	if !f.claimed.CompareAndSwap(false, true) {
		return false
	}
	f.err = err
	var oldest *listener
	for l := f.listeners.Swap(ended); l != nil; {
		l.next, oldest, l = oldest, l, l.next
	}
	for l := oldest; l != nil; l = l.next {
		l.call(err)
	}
	return true
}

// Poll reports whether the future has ended and, if so, its error.
func (f *Future) Poll() (done bool, err error) {
	if f.listeners.Load() != ended {
		return false, nil
	}
	return true, f.err
}

// OnComplete arranges one call of callback with the future's error: now if it
// has ended, else on the goroutine that ends it. The callback must not block.
func (f *Future) OnComplete(callback func(error)) {
	var l *listener
	for head := f.listeners.Load(); head != ended; head = f.listeners.Load() {
		if l == nil {
			l = &listener{call: callback}
		}
		l.next = head
		if f.listeners.CompareAndSwap(head, l) {
			return
		}
	}
	callback(f.err)
}

// Done returns a channel that is closed when the future ends.
func (f *Future) Done() <-chan struct{} {
	if f.done.Load() == nil {
		if done := make(chan struct{}); f.done.CompareAndSwap(nil, &done) {
			f.OnComplete(func(error) { close(done) })
		}
	}
	return *f.done.Load()
}

// pollsBeforeParking is about 3 µs of polling. Parking a thread that came from
// C costs 12 to 60 µs, and most waits are for one small copy on another core.
const pollsBeforeParking = 8192

// Wait blocks until the future ends and returns its error.
func (f *Future) Wait() error {
	if done, err := f.Poll(); done {
		return err
	}
	defer probe.Begin().End(probe.FutureWait, "")
	for range pollsBeforeParking {
		if done, err := f.Poll(); done {
			return err
		}
	}
	<-f.Done()
	return f.err
}

// Join returns a future that ends when all the given ones have, with the error
// of the first in the list that failed.
func Join(futures ...*Future) *Future {
	if len(futures) == 1 {
		return futures[0]
	}
	j := &join{parts: append([]*Future(nil), futures...)}
	j.advance(nil)
	return &j.Future
}

// A join listens to one part at a time, so it costs nothing for those that
// have ended by the time it gets to them.
type join struct {
	Future
	parts []*Future
	first error
}

func (j *join) advance(error) {
	for ; len(j.parts) > 0; j.parts = j.parts[1:] {
		done, err := j.parts[0].Poll()
		if !done {
			j.parts[0].OnComplete(j.advance)
			return
		}
		if j.first == nil {
			j.first = err
		}
	}
	j.parts = nil
	j.Complete(j.first)
}
