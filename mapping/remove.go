package mapping

import (
	"sync/atomic"

	"github.com/ferry/ferry/internal/testing/yield"
	"github.com/ferry/ferry/internal/trace/probe"
)

// Remove drops a Gone entry from the index, or parks it if it is kept. Lookups already ignore it.
func (t *Table) Remove(e *Entry) {
	write, origin := write{Span: probe.Begin()}, e.Origin()
	// Threads remember such an entry, which must not keep Go memory alive.
	if origin != nil && origin.Memory != nil && e.traits.Load()&(borrowerTraits|keptTrait|spareTrait) != 0 {
		if atomic.StorePointer(&e.origin, nil); e.traits.Load()&(keptTrait|spareTrait) != 0 {
			atomic.StorePointer(&origin.Memory, nil) // which tells its maker that it may serve again
		}
	}
	if isParked := e.traits.Load()&keptTrait != 0 && t.park(e); !isParked && !e.removeSpare() {
		t.remove(e, &write)
	}
	t.end(&write, probe.Remove, e.span, origin)
}

func (t *Table) remove(e *Entry, w *write) {
	lowest, crossing := homeShift(e.span)
	n, shift := t.descend(e.span.Begin, lowest)
	if shift != lowest {
		return
	}
	for home := n.home(e.span, crossing); ; w.retries++ {
		s := home.load()
		i := s.index(e)
		yield.Point("table: remove")
		if i < 0 || home.CompareAndSwap(s, s.without(i)) {
			return
		}
	}
}

// minSweepInterval is the fewest new nodes between two sweeps, about 1 MiB of
// them. Pruning at each removal would rebuild a path for every short-lived map.
const minSweepInterval = 4096

// sweepIfDue removes empty nodes once the tree has doubled since the last
// sweep, which keeps its size in step with the entries at constant amortized cost.
func (t *Table) sweepIfDue() {
	if credit := t.nodeCredit.Load(); credit < -minSweepInterval && t.nodeCredit.CompareAndSwap(credit, 0) {
		t.nodeCredit.Add(t.root.sweep(rootShift))
	}
}
