package mapping

import "github.com/ferry/ferry/shadow"

// These rules turn rows into the items and links of a List.

// Add appends what a row stands for, and returns the index of the item that yields its address.
//
// A member lies in its struct's entry, and counts change once for each entry, so no later
// rule asks which item is whose member. On entry, present is judged on the struct: clang
// puts the modifier there too, and flang puts it on a field of an array's descriptor,
// which may be new although the array is present.
//
// OpenMP 5.2, section 5.8.3. Script: present.
func (l *List) Add(row *Row) (index int) { return l.add(row, l.ownType(row.Type)) }

// ownType is the type of a row that came from no mapper, or that is a member in one.
func (l *List) ownType(t Type) Type {
	if t&(Present|PtrAndObj) == Present && t&memberOf != 0 && l.enters {
		t &^= Present
	}
	return t & rowBits
}

// add tells the forms of a row apart.
//
// OpenMP 5.2, sections 5.8.3 and 13.8. Scripts: pointers, arguments.
func (l *List) add(row *Row, t Type) (index int) {
	index = len(l.Items)
	switch {
	case !t.Has(Attach | PtrAndObj | Literal):
		r, t := section(row.Base, row, t)
		l.addItem(row.Base, r, t, row.Label)
	case !t.Has(Attach | PtrAndObj):
		l.addItem(row.Base, Range{}, t, row.Label)
	case row.Base == 0: // there is no pointer, as for an absent argument's descriptor
		l.addItem(0, Range{}, t&^(Attach|PtrAndObj|Present), row.Label)
	case t.Has(Attach):
		// map(p[2:4]) is (p, &p[2], 16, to) and then (&p, &p[2], 8, attach).
		slot := bytesAt(row.Base, max(row.Size, shadow.WordSize))
		if l.addLink(slot, row.Begin, t, row.Label, -1); t.Has(Private) {
			l.addItem(row.Base, slot, t|To, row.Label)
		}
	case t.Has(Literal):
		// A lambda's capture: the field at the base refers to the object at begin.
		// For a captured this, clang gives the field's own address instead, and LLVM
		// leaves the host's pointer in place.
		captured := row.Begin
		if captured == row.Base {
			captured = l.readPointer(row.Base)
		}
		l.addLink(bytesAt(row.Base, shadow.WordSize), captured, t, row.Label, -1)
	default:
		// map(s.p[0:4]) in a mapper is (&s.p, s.p, 16, to|PtrAndObj).
		slot, base := bytesAt(row.Base, shadow.WordSize), l.readPointer(row.Base)
		r, pointeeType := section(base, row, t)
		l.addItem(base, r, pointeeType, row.Label)
		if l.addLink(slot, row.Begin, t, row.Label, index); !l.updates {
			l.addItem(row.Base, slot, BasePointer|Enclosing(t)&^Close, row.Label) // SpreadClose decides on that
		}
	}
	return index
}

// section returns the range and the type of a row's item. One that has no storage is empty, whatever its
// length says. That is no error in any directive, even with present. flang sends a negative
// length for a(6:3), whose first address may lie in another variable.
//
// OpenMP 5.2, sections 3.2.5 and 5.8.3. Script: empty.
func section(base HostAddr, row *Row, t Type) (Range, Type) {
	if IsNull(base, row.Begin) {
		return Range{}, t &^ Present
	} else if int64(row.Size) < 0 {
		return Range{row.Begin, row.Begin}, t&^Present | LookupOnly
	}
	return Range{row.Begin, row.Begin + HostAddr(row.Size)}, t
}

// IsNull reports whether a section is one of no array: of an absent optional
// argument, or of a buffer that was never allocated.
//
// OpenMP 5.2, section 5.8.3. Script: empty.
func IsNull(base, begin HostAddr) bool { return base == 0 || begin == 0 }

// AddHeader appends the link of the Go pointer, string or slice in slot. On the device
// it will refer to length elements at pointee, as a Fortran pointer's descriptor would.
//
// OpenMP 5.2, section 5.8.3. Script: headers.
func (l *List) AddHeader(slot Range, pointee HostAddr, length uint64) {
	if l.addLink(slot, pointee, PtrAndObj|goHeader, 0, -1); l.enters {
		l.Links[len(l.Links)-1].length = length
	}
}

// EndDataRegion makes the items that began a target data region those of its end,
// where present is not checked again. After a failed body nothing is copied back.
//
// OpenMP 5.2, sections 5.8.3 and 13.5. Script: present.
func (l *List) EndDataRegion(failed bool) {
	dropped := Present
	if failed {
		dropped |= From
	}
	for i := range l.Items {
		l.Items[i].Type &^= dropped
	}
	l.Types &^= dropped
}
