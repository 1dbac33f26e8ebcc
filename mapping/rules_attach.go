package mapping

import (
	"encoding/binary"
	"slices"
)

// These rules decide on one link.

// Attaches reports whether a pointer that is mapped is attached to its mapped
// pointee. eitherNew is true when this construct created the entry of either.
//
// OpenMP 5.2, section 5.8.3. Script: pointers.
func Attaches(t Type, eitherNew bool) bool { return eitherNew || t.Has(Always|PtrAndObj) }

// An Attachment is what becomes of a link.
type Attachment uint8

// The attachments.
const (
	LeavePointer   Attachment = iota
	WritePointer              // the device's pointer is set
	RefreshPointer            // it is set unless it was attached to the same address before
	CannotAttach              // the pointer is the host's own, so kernels that follow it miss the pointee's copy
)

// OnAttach decides a link, given the entries of the pointer and the pointee. Either may be nil,
// and each is new if this construct created it. A pointer that was mapped together with
// an absent pointee, such as that of an unallocated Fortran array, is written all the same.
//
// OpenMP 5.2, section 5.8.3. Scripts: pointers, unified, headers.
func (l *Link) OnAttach(holder, target *Entry, holderIsNew, targetIsNew bool) Attachment {
	eitherNew := holderIsNew || targetIsNew
	switch {
	case holder == nil || !holder.span.Contains(l.Slot) || !Attaches(l.Type, eitherNew):
		return LeavePointer
	case holder.Storage() == Shared:
		if target != nil && target.Storage() != Shared {
			return CannotAttach
		}
		return LeavePointer
	case l.Type.Has(goHeader):
		if l.Pointee == 0 && holderIsNew { // new Go storage holds nil already
			return LeavePointer
		}
	case target == nil && l.Item < 0:
		return LeavePointer
	}
	if l.Type.Has(PtrAndObj) && !eitherNew {
		return RefreshPointer
	}
	return WritePointer
}

// DeviceWord returns the word at an offset in a link's slot, as the device is to have it. host
// holds the slot's bytes, and target is the pointee's entry or nil. A Go slice's capacity
// there is its length, so that no kernel can reslice beyond what was mapped. A Go header
// of no elements refers to nothing on the device, so its pointer keeps its value.
//
// OpenMP 5.2, section 5.8.3. Scripts: pointers, headers.
func (l *Link) DeviceWord(offset int, host []byte, target *Entry) uint64 {
	word := uint64(l.Pointee)
	switch {
	case offset > 0 && l.Type.Has(goHeader):
		return l.length
	case offset > 0 || !l.Type.Has(Literal|goHeader):
		word = binary.NativeEndian.Uint64(host[offset:])
	}
	if offset > 0 || target == nil || l.Type.Has(goHeader) && l.length == 0 {
		return word
	}
	return uint64(target.Translate(HostAddr(word)))
}

// PrivateHolder returns the index of the firstprivate item that holds a lambda's capture or a
// private pointer, or -1. Such a pointer is set in the kernel's own copy, if its pointee is mapped.
//
// OpenMP 5.2, sections 5.8.6 and 13.8. Script: arguments.
func (l *List) PrivateHolder(link *Link) int {
	if !link.Type.Has(Literal | Private) {
		return -1
	}
	return slices.IndexFunc(l.Items, func(it Item) bool { return it.Type.Has(Private) && it.Range.Contains(link.Slot) })
}
