package construct

import (
	"cmp"
	"slices"

	"github.com/ferry/ferry/mapping"
)

// spreadClose makes the close modifiers of a construct agree with one another
// under unified shared memory, before any entry is made.
//
// A close member needs its struct's entry to be device storage. So does a close
// pointee, as only a pointer in device storage can be attached; otherwise the
// kernel would write the host's bytes and the copy-back would undo its work.
// Where the pointer is already mapped as shared, the pointee is shared too.
func (c *Construct) spreadClose() {
	var stuck []mapping.Range
	for _, l := range c.links {
		if holder := c.table.At(l.slot.Begin); holder != nil && holder.Storage() == mapping.Shared {
			stuck = append(stuck, byteAt(l.pointee))
		}
	}
	c.setClose(merged(stuck), false)

	for spread := true; spread; {
		var closed, holders rangeSet
		for _, it := range c.items {
			if it.typ.Has(mapping.Close) && it.span.Size() > 0 {
				closed = append(closed, it.span)
			}
		}
		closed = merged(closed)
		for _, l := range c.links {
			if closed.overlaps(byteAt(l.pointee)) {
				holders = append(holders, l.slot)
			}
		}
		spread = c.setClose(merged(append(holders, closed...)), true)
	}
}

// setClose sets or clears the modifier on the items that overlap ranges, and
// reports whether that changed any.
func (c *Construct) setClose(ranges rangeSet, on bool) (changed bool) {
	for i := range c.items {
		if it := &c.items[i]; it.typ.Has(mapping.Close) != on && it.span.Size() > 0 && ranges.overlaps(it.span) {
			it.typ ^= mapping.Close
			changed = true
		}
	}
	return changed
}

func byteAt(a mapping.HostAddr) mapping.Range { return mapping.Range{Begin: a, End: a + 1} }

// A rangeSet can be searched once it has been merged.
type rangeSet []mapping.Range

func merged(ranges rangeSet) rangeSet {
	slices.SortFunc(ranges, func(a, b mapping.Range) int { return cmp.Compare(a.Begin, b.Begin) })
	disjoint := ranges[:0]
	for _, r := range ranges {
		if last := len(disjoint) - 1; last >= 0 && r.Begin <= disjoint[last].End {
			disjoint[last].End = max(disjoint[last].End, r.End)
		} else {
			disjoint = append(disjoint, r)
		}
	}
	return disjoint
}

func (s rangeSet) overlaps(r mapping.Range) bool {
	i, _ := slices.BinarySearchFunc(s, r.Begin+1, func(o mapping.Range, a mapping.HostAddr) int { return cmp.Compare(o.End, a) })
	return i < len(s) && s[i].Overlaps(r)
}
