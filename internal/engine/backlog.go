package engine

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// ErrQueueFull is the refusal of a task that may not wait for room.
var ErrQueueFull = errors.New("the queue is full")

// A backlog accounts for the tasks that have not ended, and for the failures that
// the program has not seen.
type backlog struct {
	slots chan struct{} // one for each submitted task; nil without a bound
	clock atomic.Uint64 // orders submissions and the seeing of failures

	mu       probe.Mutex
	tasks    int
	emptied  *queue.Future // made when somebody waits
	closed   bool
	failures []*failure
}

func (b *backlog) limitTo(limit int) {
	if limit > 0 {
		b.slots = make(chan struct{}, limit)
	}
}

// takeSlot applies the back-pressure. Unless it may wait, it refuses at the bound.
func (b *backlog) takeSlot(ctx context.Context, wait bool) error {
	if b.slots == nil {
		return nil
	}
	select {
	case b.slots <- struct{}{}:
		return nil
	default:
		if !wait {
			return ErrQueueFull
		}
	}
	select {
	case b.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (b *backlog) freeSlot() {
	if b.slots != nil {
		<-b.slots
	}
}

// add counts a task. While the runtime closes it takes only blocking ones, which
// the bodies of earlier tasks may need.
func (b *backlog) add(blocking bool) error {
	b.mu.Lock("backlog")
	defer b.mu.Unlock()
	if b.closed && (!blocking || b.tasks == 0) {
		return actors.ErrClosed
	}
	b.tasks++
	return nil
}

func (b *backlog) remove() {
	var emptied *queue.Future
	b.mu.Lock("backlog")
	if b.tasks--; b.tasks == 0 {
		emptied, b.emptied = b.emptied, nil
	}
	b.mu.Unlock()
	if emptied != nil {
		emptied.Complete(nil)
	}
}

func (b *backlog) idle() <-chan struct{} {
	b.mu.Lock("backlog")
	defer b.mu.Unlock()
	if b.tasks == 0 {
		return queue.Completed(nil).Done()
	}
	if b.emptied == nil {
		b.emptied = new(queue.Future)
	}
	return b.emptied.Done()
}

func (b *backlog) close() {
	b.mu.Lock("backlog")
	defer b.mu.Unlock()
	b.closed = true
}

// A failure is the error of one task and of all that inherit it. Tasks that are
// ordered after it by a stream or by data inherit it even if they are submitted
// later, until the program has seen it. So the outcome does not depend on timing.
type failure struct {
	error
	clock  *atomic.Uint64
	seenAt atomic.Uint64 // 0 until it is seen
}

func (b *backlog) newFailure(err error) *failure {
	f := &failure{error: err, clock: &b.clock}
	b.mu.Lock("backlog")
	defer b.mu.Unlock()
	if len(b.failures) == cap(b.failures) {
		b.failures = slices.DeleteFunc(b.failures, (*failure).seen)
		b.failures = slices.Grow(b.failures, len(b.failures))
	}
	b.failures = append(b.failures, f)
	return f
}

func (b *backlog) takeFailure() (first error) {
	b.mu.Lock("backlog")
	defer b.mu.Unlock()
	for _, f := range b.failures {
		if !f.seen() && first == nil {
			first = f.error
		}
		_ = markSeen(f)
	}
	b.failures = nil
	return first
}

func (f *failure) seen() bool { return f.seenAt.Load() != 0 }

func (f *failure) seenBefore(time uint64) bool { return f.seen() && f.seenAt.Load() < time }

// asFailure returns the failure that a task's future ended with, or nil.
func asFailure(err error) *failure {
	f, _ := err.(*failure) //nolint:errorlint // a failure is never wrapped
	return f
}

// markSeen returns the error that the program gets for a future's, and notes that it has.
func markSeen(err error) error {
	f := asFailure(err)
	if f == nil {
		return err
	}
	f.seenAt.CompareAndSwap(0, f.clock.Add(1))
	return f.error
}

// isSettled reports whether a task has ended and has no error left to hand on.
func isSettled(f *queue.Future) bool {
	done, err := f.Poll()
	return done && (err == nil || asFailure(err).seen())
}
