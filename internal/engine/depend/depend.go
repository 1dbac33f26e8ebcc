// Package depend orders tasks by the data that they read and write, as OpenMP's
// depend clause does.
package depend

import (
	"slices"

	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// An Access is one task's use of the data that Key stands for.
type Access struct {
	Key    any
	Writes bool
}

// A Graph remembers, for each key, the last writer and the readers since. It
// forgets a task that succeeds, so its size follows the unfinished work. The zero
// Graph is empty.
type Graph struct {
	// One lock covers all of a task's keys. With a lock for each, two tasks could
	// come in opposite orders on two keys and wait for each other.
	mu   probe.Mutex
	data map[any]*datum
}

type datum struct {
	writer  *queue.Future
	readers []*queue.Future
	reading int // the readers that have not succeeded yet
	// epoch counts the writers, so that a reader knows whether it is still listed.
	epoch uint64
}

// A Ticket is a task's place in the graph.
type Ticket struct{ places []place }

type place struct {
	key   any
	datum *datum
	epoch uint64
	wrote bool
}

// Add enters a task that ends with done. It appends the tasks that must end
// first to before, and returns that.
func (g *Graph) Add(ticket *Ticket, done *queue.Future, accesses []Access, before []*queue.Future) []*queue.Future {
	ticket.places = make([]place, len(accesses))
	g.mu.Lock("dependences")
	defer g.mu.Unlock()
	for i, access := range accesses {
		d := g.datum(access.Key)
		if d.writer != nil {
			before = append(before, d.writer)
		}
		if access.Writes {
			before = append(before, d.readers...)
			*d = datum{writer: done, epoch: d.epoch + 1}
		} else {
			if len(d.readers) > 2*d.reading+16 {
				d.readers = slices.DeleteFunc(d.readers, succeeded)
			}
			d.readers, d.reading = append(d.readers, done), d.reading+1
		}
		ticket.places[i] = place{access.Key, d, d.epoch, access.Writes}
	}
	// A task that names a key twice does not wait for itself.
	return slices.DeleteFunc(before, func(f *queue.Future) bool { return f == done })
}

func succeeded(f *queue.Future) bool {
	done, err := f.Poll()
	return done && err == nil
}

func (g *Graph) datum(key any) *datum {
	d := g.data[key]
	if d == nil {
		if g.data == nil {
			g.data = map[any]*datum{}
		}
		d = new(datum)
		g.data[key] = d
	}
	return d
}

// Succeed forgets a task. One that failed stays, for later tasks to inherit its error.
func (g *Graph) Succeed(ticket *Ticket) {
	if len(ticket.places) == 0 {
		return
	}
	g.mu.Lock("dependences")
	defer g.mu.Unlock()
	for _, p := range ticket.places {
		d := p.datum
		if d.epoch != p.epoch {
			continue
		}
		if p.wrote {
			d.writer = nil
		} else {
			d.reading--
		}
		if d.writer == nil && d.reading == 0 && g.data[p.key] == d {
			delete(g.data, p.key)
		}
	}
}

// Prune forgets the keys whose tasks have all ended in a way that settled accepts.
func (g *Graph) Prune(settled func(*queue.Future) bool) {
	unsettled := func(f *queue.Future) bool { return f != nil && !settled(f) }
	g.mu.Lock("dependences")
	defer g.mu.Unlock()
	for key, d := range g.data {
		if !unsettled(d.writer) && !slices.ContainsFunc(d.readers, unsettled) {
			delete(g.data, key)
		}
	}
}

// Len returns the number of keys that the graph remembers.
func (g *Graph) Len() int {
	g.mu.Lock("dependences")
	defer g.mu.Unlock()
	return len(g.data)
}
