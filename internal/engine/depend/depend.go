// Package depend orders tasks by the data that they read and write, as OpenMP's
// depend clause does.
package depend

import (
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// An Access is one task's use of a Subject or, if that is nil, of the data at an Address.
type Access struct {
	Subject *Subject
	Address unsafe.Pointer
	Writes  bool
	Passes  Passing
}

// A Passing says when a task inherits the failure of one that it waits for.
type Passing uint8

// The ways in which a failure passes on.
const (
	UntilSeen Passing = iota
	Always
	Never
	DownStream // as UntilSeen, unless the same failure also comes by Never
)

// A Predecessor is a task that another waits for.
type Predecessor struct {
	Done   *queue.Future
	Passes Passing
}

// A Subject orders the tasks that use one thing which outlasts them. The zero Subject has had none.
type Subject struct {
	mu probe.Mutex
	history
}

// A history is the last writer and the readers since.
type history struct {
	writer  *queue.Future
	readers []*queue.Future
}

// A Graph enters tasks into the histories of their data. It has no lock of its own.
type Graph struct {
	// IsSettled reports whether a task has ended and has no failure left to pass on.
	IsSettled func(*queue.Future) bool

	stripes [1 << stripeBits]stripe
}

// Add enters a task that ends with done. It appends the tasks that must end first to before, and
// returns that. The task must keep its accesses of addresses, and give them to Remove when it has ended.
//
// It holds the locks of all the task's data at once, or else two tasks could come in opposite orders on
// two of them and wait for each other. The locks are taken in the order of their addresses.
func (g *Graph) Add(done *queue.Future, accesses []Access, before []Predecessor) []Predecessor {
	var room [8]*probe.Mutex
	locks := room[:0]
	for i := range accesses {
		locks = append(locks, g.lockOf(&accesses[i]))
	}
	slices.SortFunc(locks, func(a, b *probe.Mutex) int { return int(uintptr(unsafe.Pointer(a)) - uintptr(unsafe.Pointer(b))) })
	locks = slices.Compact(locks)
	for _, lock := range locks {
		lock.Lock("dependences")
	}
	for i := range accesses {
		if a := &accesses[i]; a.Subject != nil {
			before = g.enter(&a.Subject.history, done, a, before)
		} else {
			before = g.enter(g.stripeOf(a.Address).use(a.Address), done, a, before)
		}
	}
	for _, lock := range locks {
		lock.Unlock()
	}
	return before
}

func (g *Graph) lockOf(a *Access) *probe.Mutex {
	if a.Subject != nil {
		return &a.Subject.mu
	}
	return &g.stripeOf(a.Address).mu
}

func (g *Graph) enter(h *history, done *queue.Future, a *Access, before []Predecessor) []Predecessor {
	follow := func(f *queue.Future) {
		// A task may name its data twice, and neighbours often meet at several of their data.
		if p := (Predecessor{f, a.Passes}); f != nil && f != done && !slices.Contains(before[max(len(before)-8, 0):], p) && !succeeded(f) {
			before = append(before, p)
		}
	}
	if follow(h.writer); !a.Writes {
		if len(h.readers) == cap(h.readers) {
			h.readers = slices.DeleteFunc(h.readers, g.IsSettled)
			h.readers = slices.Grow(h.readers, max(len(h.readers), 4))
		}
		h.readers = append(h.readers, done)
		return before
	}
	for _, reader := range h.readers {
		follow(reader)
	}
	clear(h.readers)
	h.writer, h.readers = done, h.readers[:0]
	return before
}

func succeeded(f *queue.Future) bool {
	done, err := f.Poll()
	return done && err == nil
}

// isSettled reports whether a history has nothing left to tell a later task.
func (g *Graph) isSettled(h *history) bool {
	for len(h.readers) > 0 && g.IsSettled(h.readers[0]) {
		h.readers[0], h.readers = nil, h.readers[1:]
	}
	return len(h.readers) == 0 && (h.writer == nil || g.IsSettled(h.writer))
}
