package construct

import (
	"slices"
	"unsafe"

	"github.com/ferry/ferry/mapping"
)

// loanRefs returns the references that each of the construct's loans stands for.
func (c *Construct) loanRefs() mapping.Refs {
	if c.directive == mapping.Region {
		return mapping.Dynamic | mapping.Pin
	}
	return mapping.Pin
}

// borrowItems is for a region with a list: it borrows the lent entries that its items refer to.
// A copy that always asks for comes after the release, and so needs a pin.
func (c *Construct) borrowItems() {
	ledger := c.memo.ledger
	if ledger == nil || c.isInspected() || len(c.list.Items) > MaxRows || c.list.Types.Has(mapping.Always|mapping.OmpxHold) {
		return
	}
	ledger.Begin()
	held := len(c.uses)
	for i := range c.list.Items {
		it := &c.list.Items[i]
		if it.Pass() == mapping.NoPass || mapping.Counts(it.Type) != mapping.Dynamic {
			continue
		}
		if e, how := c.lookUp(it.Base, it.Range); how == isLent && mapping.OnEnter(it.Type, it.Range, e) == mapping.Use {
			if c.places[i].use = c.useOf(e); c.places[i].use == none {
				ledger.Note(len(c.uses)-held, unsafe.Pointer(e))
				c.places[i].use = c.addUse(e, 0, it.Label, false)
				c.uses[c.places[i].use].lent = c.loanRefs()
			}
		}
	}
	if c.hasLoans = len(c.uses) > held && ledger.Open(len(c.uses)-held, uint8(mapping.Dynamic)); !c.hasLoans {
		for i := range c.places {
			c.places[i].use = none
		}
		c.dropUsesFrom(held)
	}
}

// endLoans closes the ledger. A loan that has been recalled becomes a use, and then it returns true.
func (c *Construct) endLoans() (keepsSome bool) {
	if !c.hasLoans {
		return false
	}
	if c.hasLoans = false; c.memo.ledger.Close() {
		return false
	}
	c.memo.ledger.Settle(func(thing unsafe.Pointer) {
		e := (*mapping.Entry)(thing)
		if keepsSome = true; c.useOf(e) == none {
			c.addUse(e, 0, 0, false)
		}
		c.uses[c.useOf(e)].held |= c.loanRefs()
	})
	return keepsSome
}

// Latch is for a caller whose kernel is due. If the address is not 0, the caller may end the construct itself
// after the kernel, by swapping the word there from value to 0. If that swap fails, it must call Run.
func (c *Construct) Latch() (address uintptr, value uint64) {
	if !c.hasLoans || c.hasList || len(c.uses) > 0 || c.Around != nil || c.Site != nil {
		return 0, 0
	}
	return c.memo.ledger.Latch()
}

// leave follows a kernel.
func (c *Construct) leave() {
	if c.isRecalled = c.hasLoans && c.endLoans() && !c.hasList; c.hasList || len(c.uses) > 0 {
		c.step = stepRelease
	} else {
		c.step = stepEnded
	}
}

// listAfterKernel makes the list of a region whose recalled loan may be the last reference to
// its entry, and ties the items to what the region holds.
func (c *Construct) listAfterKernel() {
	c.MakeList()
	for i := range c.list.Items {
		if it := &c.list.Items[i]; it.Pass() != mapping.NoPass {
			c.places[i].use = int32(slices.IndexFunc(c.uses, func(u use) bool { return u.entry.Range().Contains(it.Range) }))
		}
	}
}
