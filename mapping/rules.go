package mapping

import (
	"math/bits"

	"github.com/ferry/ferry/devices"
)

// Type is the map type and the modifiers of a list item. The values are those
// that clang and flang emit.
type Type uint64

// The bits of a Type. With neither To nor From an item is alloc or release.
const (
	To          Type = 0x1
	From        Type = 0x2
	Always      Type = 0x4
	Delete      Type = 0x8
	PtrAndObj   Type = 0x10 // the base is the address of a pointer, the range its pointee
	TargetParam Type = 0x20 // the item yields a kernel argument
	ReturnParam Type = 0x40 // use_device_ptr or use_device_addr
	Private     Type = 0x80 // storage for one launch; firstprivate with To
	Literal     Type = 0x100
	Implicit    Type = 0x200 // made by the compiler, and allowed to overlap in part
	Close       Type = 0x400
	Present     Type = 0x1000
	OmpxHold    Type = 0x2000
	Attach      Type = 0x4000 // attach the pointer at the base; maps nothing
	Nullify     Type = 0x8000 // a ReturnParam that is absent gives null
)

// Has reports whether t has any of the bits.
func (t Type) Has(bits Type) bool { return t&bits != 0 }

// A Verdict is what the rules make of one list item.
type Verdict uint8

// The verdicts.
const (
	Skip      Verdict = iota // nothing is mapped, and nothing need be
	Use                      // the item refers to the entry that was found
	Create                   // the item needs a new entry
	Missing                  // the present modifier is not satisfied
	Extension                // an explicit map reaches beyond the entry that was found
)

// OnEnter decides an item at the start of a region or on enter data, given the
// entry that Table.Find returned (OpenMP 5.2, section 5.8.3).
func OnEnter(t Type, r Range, found *Entry) Verdict {
	switch {
	case found != nil && refersTo(t, r, found):
		return Use
	case found != nil:
		return Extension
	case t.Has(Present):
		return Missing
	case r.Size() == 0:
		return Skip
	}
	return Create
}

// OnExit decides an item on exit data or target update. Storage that is not
// wholly mapped is left alone (OpenMP 5.2, sections 5.8.3 and 5.9).
func OnExit(t Type, r Range, found *Entry) Verdict {
	switch {
	case found != nil && refersTo(t, r, found):
		return Use
	case t.Has(Present):
		return Missing
	}
	return Skip
}

func refersTo(t Type, r Range, found *Entry) bool {
	return found.span.Contains(r) || r.Size() == 0 || t.Has(Implicit)
}

// NewStorage returns the storage that an item's new entry gets.
func NewStorage(t Type, unifiedMemory bool) Storage {
	if unifiedMemory && !t.Has(Close) {
		return Shared
	}
	return Allocated
}

// Counts returns the reference that an item adds on entry and takes on exit. A
// construct changes each count of an entry once, however many items refer to it.
func Counts(t Type) Refs {
	if t.Has(OmpxHold) {
		return Hold
	}
	return Dynamic
}

// CopiesIn reports whether an item is copied to the device on entry. isNew is
// true when this construct created the entry, by whichever item.
func CopiesIn(t Type, isNew bool) bool { return t.Has(To) && (isNew || t.Has(Always)) }

// CopiesOut reports whether an item is copied to the host on exit. isLast is
// true when this construct ended the entry.
func CopiesOut(t Type, isLast bool) bool { return t.Has(From) && (isLast || t.Has(Always)) }

// Attaches reports whether a pointer that is mapped is attached to its mapped
// pointee. eitherNew is true when this construct created the entry of either.
func Attaches(t Type, eitherNew bool) bool { return eitherNew || t.Has(Always|PtrAndObj) }

// Block returns the size to allocate for r, a part of the object at base, and
// where r starts in that block.
//
// The type's alignment is not passed, but it divides the base, and a type is no
// smaller than its alignment. A small variable that asks for more than its size
// gets up to a cache line. LLVM honours 16 bytes only.
func Block(base HostAddr, r Range) (size, offset uint64) {
	extent := uint64(max(r.End-min(base, r.Begin), 64))
	align := uint64(1) << min(bits.TrailingZeros64(uint64(base)|devices.MaxAlign), bits.Len64(extent-1))
	align = max(align, 16)
	offset = uint64(r.Begin) & (align - 1)
	return (offset + r.Size() + align - 1) &^ (align - 1), offset
}
