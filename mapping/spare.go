package mapping

import (
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/testing/yield"
)

// A spare is an entry together with the shard that has it alone. Its maker can use it again
// for another range, and so make no garbage, if no other goroutine has ever looked into that shard.
//
// A reader first says that it has seen the shard, and then checks that it is still in its slot. The maker first takes
// it out of the slot, and then checks that nobody has seen it. So one of them notices the other.
type spare struct {
	Entry
	shard  shard
	slot   *slot    // in which it was last published
	isFree bool     // for its maker alone
	_      [24]byte // fills two cache lines
}

// A slot is the place of one shard in the tree.
type slot struct{ atomic.Pointer[shard] }

// load returns a shard that will never change.
func (at *slot) load() (s *shard) {
	if s = at.Load(); s != nil && s.isSpare {
		s = at.loadSpare()
	}
	return
}

func (at *slot) loadSpare() *shard {
	for s := at.Load(); ; s = at.Load() {
		if s == nil || !s.isSpare {
			return s
		}
		if yield.Point("table: see spare"); !s.seen.Load() {
			s.seen.Store(true)
		}
		if yield.Point("table: seen spare"); at.Load() == s {
			return s
		}
	}
}

// InsertReusing is Insert for an entry that will not last. It keeps memory in *last, which starts as nil,
// and may use that again once the entry has been removed. The caller must by then have no other pointer to it.
func (t *Table) InsertReusing(spec *Spec, last **Entry) (e *Entry, inserted bool) {
	return t.timeInsert(spec, &write{last: last})
}

// publishSpare is publish for a slot that is empty. It returns nil if it was not.
func publishSpare(spec *Spec, at *slot, last **Entry) *Entry {
	yield.Point("table: take spare")
	s := (*last).spare()
	if s == nil || !s.isFree {
		s = &spare{shard: shard{len: 1, isSpare: true}}
		s.shard.first.entry, *last = &s.Entry, &s.Entry
	}
	s.start(spec, spareTrait)
	s.shard.first.begin, s.slot, s.isFree = spec.Range.Begin, at, false
	if yield.Point("table: publish"); !at.CompareAndSwap(nil, &s.shard) {
		s.origin, s.isFree = nil, true
		return nil
	}
	return &s.Entry
}

// spare returns the spare that e is in, or nil. e may be nil.
func (e *Entry) spare() *spare {
	if e == nil || e.traits.Load()&spareTrait == 0 {
		return nil
	}
	return (*spare)(unsafe.Pointer(e))
}

// removeSpare is remove for an entry that is still in the shard that it came with, and reports whether it was.
func (e *Entry) removeSpare() bool {
	s := e.spare()
	if yield.Point("table: remove"); s == nil || !s.slot.CompareAndSwap(&s.shard, nil) {
		return false
	}
	if yield.Point("table: free spare"); !s.shard.seen.Load() && e.traits.Load()&keptTrait == 0 && e.isAsNew() {
		s.isFree = true
	}
	return true
}
