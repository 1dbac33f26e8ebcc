package construct

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/mapping"
)

// join looks at rows that are plain: each names one range, and has no modifier that calls for a list. A region
// borrows the entries that are lent, and if that was all, its kernel is next. The other rows
// are for the take step. At a row that is not plain, join leaves all to the list.
func (c *Construct) join() {
	c.step = stepNormalize
	if uint(c.Rows.Count) > MaxRows || c.Site != nil && !c.beginsTimed() {
		return
	}
	isRegion, ledger := c.directive == mapping.Region, c.memo.ledger
	if ledger != nil {
		ledger.Begin()
	}
	if cap(c.Launch.Args) < c.Rows.Count && isRegion {
		c.Launch.Args = slices.Grow(c.Launch.Args, (c.Rows.Count+7)&^7) // whole cache lines
	}
	for row := 0; ; row++ {
		if isRegion {
			row = c.joinKnown(row)
		}
		if row == c.Rows.Count {
			break
		} else if !c.joinRow(row) {
			return
		}
	}
	// A region with nothing to borrow opens its ledger too, so that its door can end it in the same way.
	if ledger != nil && (c.borrowed > 0 || isRegion && len(c.found) == 0) {
		if c.hasLoans = ledger.Open(c.borrowed, uint8(c.loanRefs()&mapping.Dynamic)); !c.hasLoans {
			return
		}
	}
	switch {
	case len(c.found) > 0:
		c.step = stepTake
	case isRegion:
		c.goToKernel()
	}
}

// joinKnown is joinRow for a region's rows that the memo answers, and returns the first that it
// does not. It makes no call, so its variables stay in registers (bench -w present,widest).
func (c *Construct) joinKnown(row int) int {
	memo, next := c.memo, len(c.Launch.Args)
	for ; row < c.Rows.Count; row++ {
		t := mapping.Type(word(c.Rows.Types, row))
		arg := word(c.Rows.Bases, row)
		if need := mapping.WhenPresent(t); need == mapping.NeedsNothing {
			continue
		} else if need == mapping.NeedsReference {
			begin := mapping.HostAddr(word(c.Rows.Begins, row))
			known := memo.slot(c.table, begin)
			if known.table != c.table || arg == 0 {
				break
			}
			e, size := known.entry, word(c.Rows.Sizes, row)
			if r := e.Range(); begin < r.Begin || begin >= r.End || size > uint64(r.End-begin) {
				break
			} else if e.IsLentTo(memo.ledger) {
				arg = uint64(e.Translate(mapping.HostAddr(arg)))
				memo.ledger.Note(c.borrowed, unsafe.Pointer(e))
				c.borrowed++
			} else if n := len(c.found); size == r.Size() && e.IsParked() && !t.Has(mapping.Present) && n < cap(c.found) {
				c.found = c.found[:n+1]
				f := &c.found[n]
				f.entry, f.row, f.argument, f.how = e, uint8(row), uint8(next), isAbsent
			} else {
				break
			}
		} else if need == mapping.NeedsList {
			break
		}
		if t.Has(mapping.TargetParam) {
			*(*uint64)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(c.Launch.Args)), 8*next)) = arg // there is room for one a row
			next++
		}
	}
	c.Launch.Args = c.Launch.Args[:next]
	return row
}

// joinRow reports whether a row is plain.
func (c *Construct) joinRow(row int) bool {
	t, arg := mapping.Type(word(c.Rows.Types, row)), word(c.Rows.Bases, row)
	if c.directive == mapping.ExitData {
		t &^= mapping.Delete
	}
	need, r := mapping.WhenPresent(t), c.Rows.span(row)
	if need == mapping.NeedsList || need == mapping.NeedsNothing {
		return need == mapping.NeedsNothing
	}
	if base := mapping.HostAddr(arg); need == mapping.NeedsReference && !mapping.IsNull(base, r.Begin) {
		e, how := c.lookUp(base, r)
		switch {
		case how == isAbsent && (t.Has(mapping.Present) || !c.enters()),
			how != isAbsent && r.Size() > uint64(e.Range().End-r.Begin),
			how != isLent && c.directive == mapping.Update:
			return false
		case how == isLent:
			arg = uint64(e.Translate(base))
			c.memo.ledger.Note(c.borrowed, unsafe.Pointer(e))
			c.borrowed++
		}
		if how != isLent || c.directive == mapping.Update {
			f := raw.Extend(&c.found)
			f.entry, f.row, f.argument, f.how = e, uint8(row), uint8(len(c.Launch.Args)), how
		}
	}
	if t.Has(mapping.TargetParam) && c.directive == mapping.Region {
		*raw.Extend(&c.Launch.Args) = arg
	}
	return true
}

// A finding is what the join step learned of a row that it could not finish.
type finding struct {
	entry    *mapping.Entry // if the row is absent, nil or one that may be parked
	row      uint8
	argument uint8 // index in Launch.Args, if the row yields one
	how      presence
}

type presence uint8

const (
	isAbsent presence = iota
	isPresent
	isLent
)

// lookUp finds the entry that holds the first byte of r, and has it lent if the directive borrows.
func (c *Construct) lookUp(base mapping.HostAddr, r mapping.Range) (*mapping.Entry, presence) {
	e := c.memo.recall(c.table, r.Begin, r.Begin)
	if e == nil && base != r.Begin {
		e = c.memo.recall(c.table, base, r.Begin) // another section of the same array
	}
	isKnown := e != nil && e.State().Stage() != mapping.Gone
	if !isKnown {
		if e != nil && e.IsParked() && e.Range() == r {
			return e, isAbsent
		} else if e = c.table.At(r.Begin); e == nil {
			return nil, isAbsent
		}
	}
	if c.memo.ledger == nil || c.directive != mapping.Region && c.directive != mapping.Update || !e.LendTo(c.memo.ledger) {
		if !isKnown && c.directive == mapping.EnterData && c.memo.ledger != nil && !holdsGoMemory(e) {
			c.memo.remember(c.table, r.Begin, e)
		}
		return e, isPresent
	}
	if !isKnown {
		c.memo.remember(c.table, r.Begin, e)
		c.memo.remember(c.table, base, e)
	}
	return e, isLent
}

// holdsGoMemory says that remembering e could keep that memory alive. Only an entry that is lent or kept lets go of it.
func holdsGoMemory(e *mapping.Entry) bool {
	origin := e.Origin()
	return origin != nil && atomic.LoadPointer(&origin.Memory) != nil
}

func (c *Construct) enters() bool {
	return c.directive == mapping.Region || c.directive == mapping.EnterData
}
