package mapping

import (
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/yield"
	"github.com/ferry/ferry/internal/trace/probe"
)

// Spec describes an entry to insert.
type Spec struct {
	Range   Range // not empty, and below AddressLimit
	Base    HostAddr
	Storage Storage
	Device  devices.Addr // unless the storage is Allocated
	Refs    Refs         // its first references
	Origin  *Origin
}

// start sets up an entry that no other goroutine knows of.
func (e *Entry) start(spec *Spec, traits uint32) {
	e.span, e.base, e.origin = spec.Range, spec.Base, unsafe.Pointer(spec.Origin)
	e.Place(spec.Device)
	state := State(spec.Refs)
	if spec.Storage >= Associated {
		state = state&^maxDynamic | infiniteBit
	}
	*(*State)(unsafe.Pointer(&e.word)) = state // nobody sees e yet, and an atomic store takes a fence
	*(*uint32)(unsafe.Pointer(&e.traits)) = uint32(spec.Storage)<<storageShift | traits
}

// Insert adds an entry and returns it with true, or returns an entry that
// overlaps it with false. The new entry is Ready if its count is infinite, and
// Filling otherwise.
//
// Two overlapping ranges may live in different shards, so no single
// compare-and-swap can both check and insert. Insert takes three steps:
//
//  1. Publish the entry in its shard as pending, which lookups ignore.
//  2. Validate: search every other shard that could hold an overlap. Of two
//     rivals, at least one sees the other, as both publish before they search.
//  3. Commit: swap pending for the first stage. The insert takes effect here.
//
// Nobody waits for a pending rival. One that ranks lower is withdrawn, and its
// owner starts again; for one that ranks higher, the finder does steps 2 and 3
// itself. The highest rank is never withdrawn by a rival, so some insert ends.
func (t *Table) Insert(spec *Spec) (e *Entry, inserted bool) {
	return t.timeInsert(spec, new(write))
}

func (t *Table) timeInsert(spec *Spec, w *write) (e *Entry, inserted bool) {
	w.Span = probe.Begin()
	e, inserted = t.insert(spec, w)
	t.end(w, probe.Insert, spec.Range, spec.Origin)
	return e, inserted
}

// A write is one pass through a shard's write section.
type write struct {
	probe.Span
	retries uint64
	last    **Entry // of InsertReusing
}

func (t *Table) end(w *write, site probe.Site, r Range, origin *Origin) {
	if w.retries != 0 || w.Span != 0 {
		t.account(w, site, r, origin)
	}
}

func (t *Table) account(w *write, site probe.Site, r Range, origin *Origin) {
	if w.retries != 0 {
		t.retries.Add(w.retries)
	}
	if shift, crossing := homeShift(r); w.Span != 0 {
		if crossing {
			shift += fanoutShift
		}
		// A shard is known by its first address and, in the low bits, by the shift of its size.
		w.Report(site, origin.String(), uint64(r.Begin>>shift<<shift)|uint64(shift), w.retries)
	}
}

func (t *Table) insert(spec *Spec, w *write) (_ *Entry, inserted bool) {
	t.noteReach(spec)
	for ; ; w.retries++ {
		home := t.growTo(spec.Range)
		e, outcome := t.publish(spec, home, w)
		if outcome != published {
			return e, outcome == revived
		}
		rival := t.settle(e, home)
		if e.State() != withdrawn {
			if t.region(e.span.Begin) == nil {
				if shift, _ := homeShift(e.span); shift <= regionShift {
					t.addShortcut(home, shift)
				}
			}
			t.sweepIfDue()
			return e, true
		}
		if t.remove(e, w); rival != nil {
			return rival, false
		}
	}
}

func (t *Table) noteReach(spec *Spec) {
	if spec.Base >= spec.Range.Begin {
		return
	}
	reach := uintptr(spec.Range.Begin - spec.Base)
	for old := t.reach.Load(); old < reach && !t.reach.CompareAndSwap(old, reach); {
		old = t.reach.Load()
	}
}

// A publication says which entry publish has returned.
type publication uint8

const (
	published publication = iota // a new one, which is pending
	revived
	refused // a visible rival
)

// publish puts an entry in its shard, unless it finds a visible rival there.
func (t *Table) publish(spec *Spec, n *node, w *write) (e *Entry, _ publication) {
	_, crossing := homeShift(spec.Range)
	home := n.home(spec.Range, crossing)
	if w.last != nil && home.Load() == nil {
		if e := publishSpare(spec, home, w.last); e != nil {
			return e, published
		}
	}
retry:
	for {
		s := home.load()
		first, end := s.overlapping(spec.Range)
		for _, m := range s.list()[first:end] {
			if m.entry.State().Stage() == pending {
				t.settle(m.entry, n)
				continue retry
			}
			if m.entry.Revive(spec) {
				return m.entry, revived
			}
			if !m.entry.bury() {
				return m.entry, refused
			}
		}
		if e == nil {
			e = new(Entry)
			e.start(spec, 0)
		}
		yield.Point("table: publish")
		if home.CompareAndSwap(s, s.replacing(first, end, e)) {
			return e, published
		}
		w.retries++
	}
}

// growTo returns the node that holds r's shard, and adds the nodes that lead to it.
func (t *Table) growTo(r Range) *node {
	lowest, _ := homeShift(r)
	if lowest > regionShift && !t.isTall.Load() {
		t.isTall.Store(true)
	}
	n, shift := t.descend(r.Begin, lowest)
	for ; shift > lowest; shift -= fanoutShift {
		slot, parent := &n.children[childIndex(r.Begin, shift)], n
		for n = slot.Load(); n == nil; n = slot.Load() {
			yield.Point("table: grow")
			if slot.CompareAndSwap(nil, &node{parent: parent, begin: r.Begin >> shift << shift}) {
				t.nodeCredit.Add(-1)
			}
		}
	}
	return n
}

// homeOf returns the node of the tree in which e is published, or nil.
func (t *Table) homeOf(e *Entry) *node {
	lowest, crossing := homeShift(e.span)
	if n, shift := t.descend(e.span.Begin, lowest); shift == lowest && n.home(e.span, crossing).load().index(e) >= 0 {
		return n
	}
	return nil
}

// settle validates an entry that was published in home, and commits or withdraws it,
// unless another goroutine has. It returns the visible rival that it gave way to.
func (t *Table) settle(e *Entry, home *node) (rival *Entry) {
	s := e.State()
	if s.Stage() != pending {
		return nil
	}
	rival, valid := t.validate(e, home)
	switch {
	case !valid:
		e.swap(s, withdrawn)
	case s.Infinite():
		e.swap(s, s.at(Ready))
	default:
		e.swap(s, s.at(Filling))
	}
	return rival
}

// validate reports whether e is in the tree to stay and overlaps no other entry.
func (t *Table) validate(e *Entry, home *node) (rival *Entry, valid bool) {
	yield.Point("table: validate")
	if home == nil {
		return nil, false
	}
	passes := func(other *Entry) bool {
		if t.prevails(e, other) {
			return true
		}
		rival = other
		return false
	}
	lowest, crossing := homeShift(e.span)
	for n, shift := home, lowest; n != nil; n, shift = n.parent, shift+fanoutShift {
		if n.seal.Load()%2 != 0 && !n.keepOpen() {
			// The sweep that sealed it may have stalled.
			n.parent.children[childIndex(n.begin, shift+fanoutShift)].CompareAndSwap(n, nil)
			return nil, false
		}
		if n.crossing.Load() != nil && (n != home || !crossing) && !n.crossing.load().walk(e.span, passes) {
			return rival, false
		}
		// A region that has a shortcut is in the tree, and e now keeps it there.
		if shift == regionShift && t.region(n.begin) == n && !t.isTall.Load() {
			break
		}
	}
	valid = !crossing || home.walkChildren(lowest, e.span, passes)
	return rival, valid
}

// prevails decides a pending rival's fate, and reports whether other is out of e's way.
func (t *Table) prevails(e, other *Entry) bool {
	if s := other.State(); s.Stage() == pending {
		if outranks(e.span, other.span) {
			other.swap(s, withdrawn)
		} else {
			t.settle(other, t.homeOf(other))
		}
	}
	return other.bury()
}

// outranks orders ranges strictly. Equal ranges share a shard, where the
// compare-and-swap that publishes them decides.
func outranks(a, b Range) bool { return a.Begin < b.Begin || a.Begin == b.Begin && a.End < b.End }
