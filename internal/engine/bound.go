package engine

import (
	"context"
	"errors"
	"sync/atomic"
)

// ErrQueueFull is the refusal of a task that may not wait for room.
var ErrQueueFull = errors.New("the queue is full")

// A bound gives each submitted task a slot, and makes a submitter wait when there is none. A nil bound has no limit.
type bound struct {
	runtime   *Runtime
	limit     int64
	taken     atomic.Int64
	changed   signal        // a task has ended, or given its slot back
	line      chan struct{} // lets one submitter at a time listen to that
	waits     atomic.Uint64
	lastWatch atomic.Pointer[watch]
}

func newBound(rt *Runtime, limit int) *bound {
	if limit == 0 {
		return nil
	}
	return &bound{runtime: rt, limit: int64(limit), line: make(chan struct{}, 1)}
}

func (b *bound) tryTake() bool {
	for taken := b.taken.Load(); taken < b.limit; taken = b.taken.Load() {
		if b.taken.CompareAndSwap(taken, taken+1) {
			return true
		}
	}
	return false
}

// take applies the back-pressure. Unless it may wait, it refuses at the bound.
func (b *bound) take(ctx context.Context, mayWait bool) error {
	if b == nil || b.tryTake() {
		return nil
	} else if !mayWait {
		return ErrQueueFull
	}
	b.waits.Add(1)
	patience := patienceOf(ctx)
	if patience == waitsForRoom {
		select {
		case b.line <- struct{}{}:
			defer func() { <-b.line }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for {
		changed := b.changed.next()
		if b.tryTake() {
			return nil
		} else if patience == neverWaits || patience == waitsForDevices && !b.runtime.isBusy() {
			b.taken.Add(1)
			return nil
		} else if err := await(ctx, changed); err != nil {
			return err
		}
	}
}

// leave is told of each task that ends.
func (b *bound) leave(hasSlot bool) {
	if b != nil && hasSlot {
		b.giveBack(1)
	} else if b != nil {
		b.changed.raise()
	}
}

func (b *bound) giveBack(slots int64) {
	b.taken.Add(-slots)
	b.changed.raise()
}

// A watch gives back the slots of some tasks that wait for their dependences, if their context ends first.
// Tasks that follow one another share it, as each watch takes the context's lock twice.
type watch struct {
	done  <-chan struct{}
	slots atomic.Int64 // it is over at 0
	stop  func() bool
}

func (b *bound) watch(ctx context.Context) *watch {
	if w := b.lastWatch.Load(); w != nil && w.done == ctx.Done() && w.change(1) > 0 {
		return w
	}
	w := &watch{done: ctx.Done()}
	w.slots.Store(1)
	w.stop = context.AfterFunc(ctx, func() { b.giveBack(w.slots.Swap(0)) })
	b.lastWatch.Store(w)
	return w
}

// change returns the number of slots before it, and does nothing to a watch that is over.
func (w *watch) change(by int64) int64 {
	for {
		if slots := w.slots.Load(); slots == 0 || w.slots.CompareAndSwap(slots, slots+by) {
			return slots
		}
	}
}

// leave reports whether a task still has its slot.
func (w *watch) leave() bool {
	slots := w.change(-1)
	if slots == 1 {
		w.stop()
	}
	return slots > 0
}
