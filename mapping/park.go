package mapping

import (
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/testing/yield"
)

// Programs map the same scalars and buffers at every step. So an entry can be kept: once it is Gone it
// holds its place in the table, and once it is removed it is parked there, without storage. The next
// map of the same range revives it by one swap, with no allocation and no search for rivals.
//
// That is safe because no insert passes such an entry without burying it first. A stale pointer
// may find a kept entry in a later life, but so would a new lookup of the same address.

// Keep makes Remove park e until Forget, and reports whether that is news. Only e's creator may call it, before e is Ready.
func (e *Entry) Keep() bool {
	return e.traits.Load()&keptTrait == 0 && e.traits.Or(keptTrait)&keptTrait == 0
}

// IsParked reports whether e can be revived. Nothing that overlaps it is mapped then.
func (e *Entry) IsParked() bool { return e.State() == parked }

// Forget undoes Keep.
func (t *Table) Forget(e *Entry) {
	e.traits.Or(forgottenTrait)
	if e.bury() {
		t.remove(e, new(write))
	}
}

// Revive is Table.Insert for a caller that knows of a kept entry. It reports whether e was parked,
// and is now the entry that spec describes.
func (e *Entry) Revive(spec *Spec) bool {
	if e.span != spec.Range || e.base != spec.Base || e.Storage() != spec.Storage {
		return false
	}
	if yield.Point("entry: revive"); !e.word.CompareAndSwap(uint64(parked), uint64(State(spec.Refs).at(Filling))) {
		return false
	}
	if e.Place(spec.Device); e.Origin() != spec.Origin {
		atomic.StorePointer(&e.origin, unsafe.Pointer(spec.Origin))
	}
	return true
}

// park reports whether a kept entry that has retired stays in the table. If not, it is dead.
func (t *Table) park(e *Entry) bool {
	if e.traits.Load()&forgottenTrait != 0 || !e.isAsNew() || !e.advance(State(0).at(Gone), parked) {
		e.bury()
		return false
	}
	if yield.Point("entry: parked"); e.traits.Load()&forgottenTrait != 0 {
		t.Forget(e)
	}
	return true
}

// isAsNew reports whether nothing of this life of e could reach into the next.
func (e *Entry) isAsNew() bool {
	r := e.rare.Load()
	return e.updates.Load() == 0 && (r == nil || r.attached.Load() == nil && r.failure.Load() == nil && r.filled.Swap(nil) != followed)
}

// isDead reports whether e is Gone for good.
func (e *Entry) isDead() bool {
	s := e.State()
	return s.code() == Gone && (s&buriedBit != 0 || e.traits.Load()&keptTrait == 0)
}

// bury makes an entry that is Gone stay so, and reports whether e is dead.
func (e *Entry) bury() bool {
	for s := e.State(); s.code() == Gone; s = e.State() {
		if e.isDead() || e.advance(s, s|buriedBit) {
			return true
		}
	}
	return false
}
