package construct

import (
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/yield"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/shadow"
)

// take is acquire or locate for the rows that the join step has left, if each has an entry to itself. It never waits.
// When something is not as that step found it, or a pointer may need attaching, the list takes over with all that is held so far.
func (c *Construct) take() {
	c.step = stepNormalize
	hull, hasEmpty := mapping.Range{Begin: mapping.AddressLimit}, false
	for i := range c.found {
		f := &c.found[i]
		e, row := f.entry, int(f.row)
		t, base, r := mapping.Type(word(c.Rows.Types, row)), mapping.HostAddr(word(c.Rows.Bases, row)), c.Rows.span(row)
		switch f.entry = nil; {
		case f.how == isLent:
			c.planMotionOf(e, t, r, c.Rows.label(row))
			continue
		case f.how == isPresent:
			e = c.takePresent(e, t, r, c.Rows.label(row))
		case r.Size() == 0:
			hasEmpty = true
			continue
		default:
			e, hull = c.takeAbsent(e, t, base, r, c.Rows.label(row)), hull.Hull(mapping.Range{Begin: min(base, r.Begin), End: r.End})
		}
		if e == nil {
			return
		} else if t.Has(mapping.TargetParam) && c.directive == mapping.Region {
			c.Launch.Args[f.argument] = uint64(e.Translate(base))
		}
	}
	if hasEmpty && c.findsEmptyRow() || c.created > 0 && c.mayAttach(hull) {
		return
	}
	switch c.found = c.found[:0]; {
	case c.directive == mapping.Update && len(c.uses) == 0 && c.lane.IsSettled():
		c.letGo()
	case c.directive == mapping.Update:
		c.goTo(stepCopy)
	case c.directive == mapping.ExitData:
		c.goTo(stepRelease)
	case c.created == 0:
		c.goTo(stepAwaitOthers)
	case c.CallerRuns && c.lane.IsSettled():
		c.announce(mapping.Ready)
		c.goToKernel()
	default:
		c.writesOnlyNewEntries = true
		c.goOnFilled()
	}
}

// planMotionOf is for a row of an Update, whose entry is borrowed.
func (c *Construct) planMotionOf(e *mapping.Entry, t mapping.Type, r mapping.Range, label uintptr) {
	it := mapping.Item{Range: r, Type: t, Label: label}
	if len(c.updates) == 0 && c.Site == nil && c.device.Info().Immediate && c.movesAtOnce(e, &it) {
		return
	}
	use := c.useOf(e)
	if use == none {
		use = c.addUse(e, 0, label, false)
	}
	c.planMotion(&it, use)
}

// takePresent returns e, or nil if it could not take it for this row alone.
func (c *Construct) takePresent(e *mapping.Entry, t mapping.Type, r mapping.Range, label uintptr) *mapping.Entry {
	// Another row may have borrowed the entry, if its lending began or ended between the two.
	if e.State().Stage() != mapping.Ready || c.useOf(e) != none || c.hasLoans && c.memo.ledger.Has(unsafe.Pointer(e)) {
		return nil
	}
	var counts, drop mapping.Refs
	if c.enters() {
		counts = mapping.Counts(t)
	} else if drop = mapping.Counts(t); t.Has(mapping.Delete) {
		drop |= mapping.AllDynamic
	}
	use, err := c.retain(e, counts, label)
	if err != nil || c.awaitsOthers {
		return nil
	}
	u := &c.uses[use]
	if it := (mapping.Item{Range: r, Type: t}); mapping.CopiesOut(t, true) {
		u.results = it.Moved(e)
	}
	u.drop = drop
	return e
}

// takeAbsent returns a new entry whose copy has been issued, or nil. parked may be nil.
func (c *Construct) takeAbsent(parked *mapping.Entry, t mapping.Type, base mapping.HostAddr, r mapping.Range, label uintptr) *mapping.Entry {
	if c.unified || parked == nil && (mapping.OnEnter(t, r, nil) != mapping.Create || c.isInLastUse(r.Begin)) {
		return nil
	}
	var spec mapping.Spec
	spec.Range, spec.Base, spec.Refs = r, base, mapping.Counts(t)|mapping.Pin
	if label != 0 {
		spec.Origin = c.source.Origin(label, r)
	}
	e := c.insert(&spec, parked)
	if e == nil {
		return nil
	}
	yield.Point("construct: inserted")
	u := &c.uses[c.addUse(e, spec.Refs, label, true)]
	c.created++
	var first devices.Addr
	var err error
	if c.Site == nil {
		first, err = c.allocateBlock(base, r, label, spec.Origin, false)
	} else {
		first, err = c.allocateBlockObserved(e, base, r, label, spec.Origin)
	}
	if err != nil {
		e.Fail(err)
		return nil
	}
	if e.Place(first); mapping.CopiesOut(t, true) {
		u.results = r
	}
	if mapping.CopiesIn(t, true) {
		if u.isCopiedWhole = true; c.Site == nil {
			c.transfer(upload, e, r, label)
		} else {
			c.transferEntryObserved(upload, e, r, label)
		}
	}
	return e
}

// isInLastUse spares the members of a struct, which follow it, an insert that would be refused.
func (c *Construct) isInLastUse(a mapping.HostAddr) bool {
	return len(c.uses) > 0 && c.uses[len(c.uses)-1].entry.Range().Contains(mapping.Range{Begin: a, End: a})
}

// findsEmptyRow reports whether a row without a size, which was absent, refers to an entry after all.
func (c *Construct) findsEmptyRow() bool {
	for _, f := range c.found {
		if r := c.Rows.span(int(f.row)); f.how == isAbsent && r.Size() == 0 && c.table.Find(r) != nil {
			return true
		}
	}
	return false
}

// mayAttach reports whether a row's pointer is mapped, and it or its pointee may be new. hull covers the new entries, from their bases on.
func (c *Construct) mayAttach(hull mapping.Range) bool {
	for row := range c.Rows.Count {
		if !mapping.Type(word(c.Rows.Types, row)).Has(mapping.Attach) {
			continue
		}
		slot, pointee := mapping.HostAddr(word(c.Rows.Bases, row)), mapping.HostAddr(word(c.Rows.Begins, row))
		ends := [...]mapping.Range{{Begin: slot, End: slot + shadow.WordSize}, {Begin: pointee, End: pointee + 1}}
		if (hull.Overlaps(ends[0]) || hull.Overlaps(ends[1])) && c.table.At(slot) != nil && c.eitherIsNew(ends) {
			return true
		}
	}
	return false
}

func (c *Construct) eitherIsNew(ends [2]mapping.Range) bool {
	for i := range c.uses {
		e := c.uses[i].entry
		// A pointee may lie between the base of a section and its first byte.
		if whole := (mapping.Range{Begin: min(e.Base(), e.Range().Begin), End: e.Range().End}); c.uses[i].isNew && (whole.Overlaps(ends[0]) || whole.Overlaps(ends[1])) {
			return true
		}
	}
	return false
}

// dropFindings lets go of the Go memory that their entries keep alive.
func (c *Construct) dropFindings() {
	clear(c.found)
	c.found = c.found[:0]
}
