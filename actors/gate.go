package actors

import (
	"sync/atomic"

	"github.com/ferry/ferry/queue"
)

// A gate counts the requests that have yet to be answered, and turns new ones
// away once it is closed. Stopping an actor drops its mail, so an actor stops
// only after its gate has drained.
type gate struct {
	word    atomic.Int64 // the count, plus closedBit
	drained queue.Future
}

const closedBit = 1 << 62

// enter admits a request, and reports whether it is the only one.
func (g *gate) enter() (wasIdle, admitted bool) {
	for {
		word := g.word.Load()
		if word >= closedBit {
			return false, false
		}
		if g.word.CompareAndSwap(word, word+1) {
			return word == 0, true
		}
	}
}

// enterIfIdle admits a request only if there is no other.
func (g *gate) enterIfIdle() bool { return g.word.CompareAndSwap(0, 1) }

// leaveIfAlone is leave if no other request has come, and the gate is open.
func (g *gate) leaveIfAlone() bool { return g.word.CompareAndSwap(1, 0) }

// leave ends a request, and reports whether others remain.
func (g *gate) leave() (others bool) {
	word := g.word.Add(-1)
	if word == closedBit {
		g.drained.Complete(nil)
	}
	return word&^closedBit > 0
}

// close turns new requests away, and reports whether this call was the first.
func (g *gate) close() (first bool) {
	word := g.word.Or(closedBit)
	if word == 0 {
		g.drained.Complete(nil)
	}
	return word < closedBit
}

// fifo is the queue in which an actor keeps requests that must wait.
type fifo[T any] struct {
	items []T
	head  int
}

func (f *fifo[T]) len() int { return len(f.items) - f.head }

func (f *fifo[T]) push(item T) { f.items = append(f.items, item) }

func (f *fifo[T]) first() T { return f.items[f.head] }

func (f *fifo[T]) pop() T {
	item := f.first()
	clear(f.items[f.head:][:1])
	if f.head++; f.head > len(f.items)/2 {
		remaining := copy(f.items, f.items[f.head:])
		clear(f.items[remaining:])
		f.items, f.head = f.items[:remaining], 0
	}
	return item
}
