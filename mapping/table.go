package mapping

import (
	"iter"
	"sync/atomic"

	"github.com/ferry/ferry/internal/testing/yield"
)

// A Table holds disjoint host ranges. The zero Table is empty and ready for use.
//
// It is a radix tree over addresses. A range lives in one shard: that of the
// smallest part of the tree that holds all of it. So all that can contain an
// address lies on the path to it, and all that can overlap a range lies on the
// path to its shard or below that. Reads write nothing, and writers meet only
// when their ranges are neighbours.
type Table struct {
	root node
	// regions is a cache of shortcuts into the tree, which only inserts write.
	regions [128]atomic.Pointer[node]
	// reach is the furthest that an entry has ever begun beyond its base.
	reach atomic.Uintptr
	// isTall says that some entry has lain in no one region. Until then a search ends at its region.
	isTall atomic.Bool

	_          [64]byte     // keeps the counters off the lines that every lookup reads
	nodeCredit atomic.Int64 // nodes that may be added, beyond minSweepInterval, before the next sweep
	retries    atomic.Uint64
}

const regionSize = fanout << regionShift

func (t *Table) regionSlot(a HostAddr) *atomic.Pointer[node] {
	return &t.regions[uint64(a/regionSize)*0x9e3779b97f4a7c15>>57]
}

// region returns a's region if there is a shortcut to it, or nil.
func (t *Table) region(a HostAddr) *node {
	if n := t.regionSlot(a).Load(); n != nil && a-n.begin < regionSize && n.seal.Load() != sealed {
		return n
	}
	return nil
}

// addShortcut is for a node that has held a committed entry. Its region was in the
// tree then, and so stays there until it is sealed itself.
func (t *Table) addShortcut(n *node, shift uint) {
	for ; shift < regionShift; shift += fanoutShift {
		n = n.parent
	}
	t.regionSlot(n.begin).Store(n)
}

// descend follows the path to a as far as it exists, down to the given shift.
func (t *Table) descend(a HostAddr, lowest uint) (n *node, shift uint) {
	if n, shift = t.region(a), regionShift; n == nil || lowest > regionShift {
		n, shift = &t.root, rootShift
	} else if lowest == leafShift { // the usual case, with shifts that are constants
		second := n.children[childIndex(a, regionShift)].Load()
		if second == nil {
			return n, regionShift
		}
		third := second.children[childIndex(a, regionShift-fanoutShift)].Load()
		if third == nil {
			return second, regionShift - fanoutShift
		}
		if fourth := third.children[childIndex(a, leafShift+fanoutShift)].Load(); fourth != nil {
			return fourth, leafShift
		}
		return third, leafShift + fanoutShift
	}
	for ; shift > lowest; shift -= fanoutShift {
		child := n.children[childIndex(a, shift)].Load()
		if child == nil {
			break
		}
		n = child
	}
	return n, shift
}

// topShift returns the shift of the highest nodes that may have entries.
func (t *Table) topShift() uint {
	if t.isTall.Load() {
		return rootShift
	}
	return regionShift
}

// At returns the entry that holds a, or nil. The entry may be Draining.
func (t *Table) At(a HostAddr) *Entry {
	n, shift := t.descend(a, leafShift)
	if yield.Point("table: look up"); shift == leafShift {
		if s := n.leaf(childIndex(a, leafShift)).load(); s != nil {
			if e := s.at(a); e != nil {
				return e
			}
		}
	}
	for top := t.topShift(); shift <= top; n, shift = n.parent, shift+fanoutShift {
		if s := n.crossing.load(); s != nil {
			yield.Point("table: look above")
			if e := s.at(a); e != nil {
				return e
			}
		}
	}
	return nil
}

// Find returns the entry that a map of r refers to, or nil: the lowest one that
// overlaps r. An empty r matches the entry that holds its address, or else the
// next one above if that is a section of an object which starts early enough.
func (t *Table) Find(r Range) *Entry {
	if e := t.At(r.Begin); e != nil {
		return e
	}
	if r.Size() > 0 {
		return t.lowest(r)
	}
	if reach := HostAddr(t.reach.Load()); reach > 0 && r.Begin != 0 {
		if e := t.lowest(Range{r.Begin, r.Begin + reach + 1}); e != nil && e.base <= r.Begin {
			return e
		}
	}
	return nil
}

func (t *Table) lowest(r Range) (found *Entry) {
	if r.Begin >= AddressLimit {
		return nil
	}
	r.End = min(r.End, AddressLimit)
	// A node's crossing entries come before its children, so the first hit may
	// not be the lowest. Search below it again; there is one round per level at most.
	for before := found; r.Begin < r.End; before = found {
		t.root.walk(rootShift, r, func(e *Entry) bool {
			if e.State().visible() {
				found = e
			}
			return found == before
		})
		if found == before {
			break
		}
		r.End = found.span.Begin
	}
	return found
}

// All yields the entries in no particular order. It yields every entry that is
// mapped throughout the iteration.
func (t *Table) All() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		t.root.walk(rootShift, Range{0, AddressLimit}, func(e *Entry) bool {
			return !e.State().visible() || yield(e)
		})
	}
}

// Retries returns how often a write has had to start again because of another.
func (t *Table) Retries() uint64 { return t.retries.Load() }
