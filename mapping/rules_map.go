package mapping

import (
	"math/bits"

	"github.com/ferry/ferry/devices"
)

// These rules decide on one item, from the entry that it finds.

// A Pass is one of the rounds in which a directive maps its items.
type Pass uint8

// The passes, in order.
const (
	PresentPass Pass = iota
	StoragePass
	LookupPass
	NoPass // the item is a value or private storage, and has no entry
)

// Pass says when an item is mapped, whatever the order of the clauses. present is
// judged on the state before the directive, so it comes before any entry is made.
// An item without a size refers to what the others have mapped, so it comes after.
//
// OpenMP 5.2, sections 5.8.3 and 5.8.6. Scripts: present, arguments.
func (it *Item) Pass() Pass {
	switch {
	case it.Type.Has(Literal | Private):
		return NoPass
	case it.Type.Has(Present):
		return PresentPass
	case it.hasNoContents():
		return LookupPass
	}
	return StoragePass
}

func (it *Item) hasNoContents() bool { return it.Range.Size() == 0 || it.Type.Has(LookupOnly) }

// A Verdict is what the rules make of one list item.
type Verdict uint8

// The verdicts.
const (
	Skip      Verdict = iota // nothing is mapped, and nothing need be
	Use                      // the item refers to the entry that was found
	Create                   // the item needs a new entry
	Missing                  // the present modifier is not satisfied
	Extension                // an explicit map reaches beyond the entry that was found
	Invalid                  // the item needs a new entry, and lies beyond AddressLimit
)

// OnEnter decides an item at the start of a region or on enter data, given the
// entry that Table.Find returned.
//
// OpenMP 5.2, section 5.8.3. Scripts: counts, checks.
func OnEnter(t Type, r Range, found *Entry) Verdict {
	switch {
	case found != nil && refersTo(t, r, found):
		return Use
	case found != nil:
		return Extension
	case t.Has(Present):
		return Missing
	case r.Size() == 0 || t.Has(LookupOnly):
		return Skip
	case r.End < r.Begin || r.End > AddressLimit:
		return Invalid
	}
	return Create
}

// OnExit decides an item on exit data or target update. Storage that is not
// wholly mapped is left alone.
//
// OpenMP 5.2, sections 5.8.3 and 5.9. Scripts: counts, checks.
func OnExit(t Type, r Range, found *Entry) Verdict {
	switch {
	case t.Has(LookupOnly):
		return Skip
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

// Counts returns the reference that an item adds on entry and takes on exit. A
// construct changes each count of an entry once, however many items refer to it.
//
// OpenMP 5.2, section 5.8.3. Script: counts.
func Counts(t Type) Refs {
	switch {
	case t.Has(LookupOnly):
		return 0
	case t.Has(OmpxHold):
		return Hold
	}
	return Dynamic
}

// Drops returns the references that exit data takes from e for item i. previous is the
// entry of the item before, or nil. A base pointer gives back the count that it got when
// its pointee was mapped through it, which LLVM never does.
//
// OpenMP 5.2, sections 5.8.3 and 13.7. Scripts: counts, pointers.
func (l *List) Drops(i int, e, previous *Entry) Refs {
	t := l.Items[i].Type
	if t.Has(BasePointer) {
		hadPointee := previous != nil || l.Items[i-1].hasNoContents()
		if !hadPointee || !e.HasAttachments() && e.Storage() != Shared {
			return 0
		}
	}
	if t.Has(Delete) {
		return Counts(t) | AllDynamic
	}
	return Counts(t)
}

// CopiesIn reports whether an item is copied to the device on entry. isNew is
// true when this construct created the entry, by whichever item. An update copies as if it had.
//
// OpenMP 5.2, sections 5.8.3 and 5.9.1. Script: counts.
func CopiesIn(t Type, isNew bool) bool { return t.Has(To) && (isNew || t.Has(Always)) }

// CopiesOut reports whether an item is copied to the host on exit. isLast is
// true when this construct ended the entry. An update copies as if it had.
//
// OpenMP 5.2, sections 5.8.3 and 5.9.2. Script: counts.
func CopiesOut(t Type, isLast bool) bool { return t.Has(From) && (isLast || t.Has(Always)) }

// Moved returns the bytes that a copy of an item moves: those that e holds apart from the host's.
//
// OpenMP 5.2, sections 5.8.3 and 5.9. Scripts: checks, unified.
func (it *Item) Moved(e *Entry) Range {
	if it.hasNoContents() || e.Storage() == Shared {
		return Range{}
	}
	return it.Range.Intersect(e.span)
}

// Address returns what a kernel or use_device_ptr gets for an item whose entry is e, or nil.
//
// OpenMP 5.2, sections 5.4.8 and 5.8.6. Script: arguments.
func (it *Item) Address(e *Entry) uint64 {
	switch {
	case e != nil:
		return uint64(e.Translate(it.Base))
	case it.Type.Has(Nullify):
		return 0
	}
	return uint64(it.Base)
}

// A Need is all that a region's row asks for if its storage, or its pointer and pointee, are present.
type Need uint8

// The needs.
const (
	NeedsList      Need = iota // more than the following: the row must be added to a List
	NeedsReference             // one Dynamic reference while the kernel runs, and its base translated
	NeedsValue                 // its base as it is
	NeedsNothing
)

// WhenPresent is what the other rules come to for a row whose storage lies within an entry,
// in a region that neither makes nor ends one. A test holds it against them for every type.
//
// OpenMP 5.2, sections 5.8.3 and 13.8. Script: arguments.
func WhenPresent(t Type) Need {
	switch t & rowBits &^ (directions | TargetParam | Implicit | Present) {
	case 0:
		return NeedsReference
	case Literal:
		return NeedsValue
	case Attach:
		return NeedsNothing
	}
	return NeedsList
}

// Block returns the size to allocate for r, a part of the object at base, and
// where r starts in that block.
//
// No compiler passes the alignment. It divides the base, and nothing within r needs more than
// r's own size, as no type is smaller than its alignment. A variable that asks for more than
// its size gets that rounded up to a power of two, or a cache line. So does a struct of up to
// 256 bytes, whichever members are mapped. LLVM honours 16 bytes only.
//
// OpenMP 5.2, section 1.4.2. Script: alignment.
func Block(base HostAddr, r Range) (size, offset uint64) {
	align := uint64(base | devices.MaxAlign)
	if align = max(align&-align, 16); align > 64 {
		most := r.Size()
		if extent := uint64(r.End - base); r.Begin == base || extent <= 256 {
			most = 2*extent - 1
		}
		align = min(align, 1<<(bits.Len64(most|64)-1))
	}
	offset = uint64(r.Begin) & (align - 1)
	return (offset + r.Size() + align - 1) &^ (align - 1), offset
}
