// Package shadow records the words of a mapped range that transfers must not
// carry across: attached pointers, whose host and device values differ, and on
// Go memory every pointer that the type holds.
package shadow

import (
	"iter"

	"github.com/tidwall/btree"
)

// WordSize is the size of a pointer in bytes. A wider attachment, such as a
// Fortran descriptor or a slice header, is recorded as several words.
const WordSize = 8

// A Word is a pointer-sized part of a mapped range with its value on the device.
type Word struct {
	Offset uint64 // from the start of the mapped range
	Device uint64
}

// A Set holds the attached words of one mapping entry, in order. Whoever has
// the entry's turn owns it. The nil Set is empty.
type Set struct {
	words btree.Map[uint64, uint64]
}

// Attach records w and reports whether that changed the set.
func (s *Set) Attach(w Word) (changed bool) {
	// Load skips the search when offsets ascend, as a mapper's do.
	old, existed := s.words.Load(w.Offset, w.Device)
	return !existed || old != w.Device
}

// Len returns the number of attached words.
func (s *Set) Len() int {
	if s == nil {
		return 0
	}
	return s.words.Len()
}

// A Mask shields an entry's words from one transfer. The zero Mask shields none.
type Mask struct {
	Attached *Set
	Layout   *Layout // nil unless the entry is Go memory that holds pointers
	Start    uint64  // the offset at which the transfer starts
}

// Affects reports whether a transfer of size bytes has any shadow work to do.
func (m Mask) Affects(size uint64) bool {
	return m.Layout != nil || size >= WordSize && m.Attached.Len() > 0
}

// Within yields the shielded words that a transfer of size bytes touches, in
// order and in O(log n + k). A Go pointer that is not attached is 0 on the device.
func (m Mask) Within(size uint64) iter.Seq[Word] {
	return func(yield func(Word) bool) { m.visit(m.Start, m.Start+size, yield) }
}

func (m Mask) visit(begin, end uint64, yield func(Word) bool) {
	from, more := begin-min(begin, WordSize-1), true
	pointers := m.Layout.cursor(from)
	if m.Attached != nil {
		m.Attached.words.Ascend(from, func(offset, device uint64) bool {
			if offset >= end {
				return false
			}
			more = pointers.yieldBefore(offset, yield) && yield(Word{offset, device})
			pointers.skip(offset)
			return more
		})
	}
	if more {
		pointers.yieldBefore(end, yield)
	}
}
