package mapping

// These rules are for unified shared memory.

// NewStorage returns the storage that an item's new entry gets.
//
// OpenMP 5.2, sections 5.8.3 and 8.2.1. Script: unified.
func NewStorage(t Type, unifiedMemory bool) Storage {
	if unifiedMemory && !t.Has(Close) {
		return Shared
	}
	return Allocated
}

// SpreadClose makes the close modifiers of a directive agree with one another, and
// with what the table holds, before any entry is made.
//
// A close member needs its struct's entry to be device storage. So does a pointee that is
// close or has device storage already, as only a pointer in device storage can be attached;
// otherwise the kernel would write the host's bytes and the copy-back would undo its work.
// Where the pointer is already mapped as shared, the pointee is shared too.
//
// OpenMP 5.2, sections 5.8.3 and 8.2.1. Script: unified.
func (l *List) SpreadClose(table *Table) {
	var behindSharedPointers, holdersOfCopies rangeSet
	for _, link := range l.Links {
		if holder := table.At(link.Slot.Begin); holder != nil && holder.Storage() == Shared {
			behindSharedPointers = append(behindSharedPointers, bytesAt(link.Pointee, 1))
		} else if target := table.At(link.Pointee); target != nil && target.Storage() != Shared {
			holdersOfCopies = append(holdersOfCopies, link.Slot)
		}
	}
	if !l.Types.Has(Close) && holdersOfCopies == nil {
		return
	}
	l.setClose(merged(behindSharedPointers), false)
	l.setClose(merged(holdersOfCopies), true)

	for spread := true; spread; {
		var closed, holders rangeSet
		for _, it := range l.Items {
			if it.Type.Has(Close) && it.Range.Size() > 0 {
				closed = append(closed, it.Range)
			}
		}
		closed = merged(closed)
		for _, link := range l.Links {
			if closed.overlaps(bytesAt(link.Pointee, 1)) {
				holders = append(holders, link.Slot)
			}
		}
		spread = l.setClose(merged(append(holders, closed...)), true)
	}
}

// setClose sets or clears the modifier on the items that overlap ranges, and
// reports whether that changed any.
func (l *List) setClose(ranges rangeSet, on bool) (changed bool) {
	for i := range l.Items {
		if it := &l.Items[i]; it.Type.Has(Close) != on && it.Range.Size() > 0 && ranges.overlaps(it.Range) {
			it.Type ^= Close
			changed = true
		}
	}
	return changed
}

// OnlyWarns reports whether a directive goes on after an item over r has proved Missing or an
// Extension. It does where all of r is the host's own storage: kernels can reach that
// all the same, and LLVM runs such programs.
//
// OpenMP 5.2, section 8.2.1. Script: unified.
func OnlyWarns(r Range, table *Table, unifiedMemory bool) bool {
	for e := table.Find(r); e != nil && unifiedMemory; e = table.Find(r) {
		if e.Storage() != Shared {
			return false
		} else if r.Begin = e.span.End; r.Begin >= r.End {
			break
		}
	}
	return unifiedMemory
}
