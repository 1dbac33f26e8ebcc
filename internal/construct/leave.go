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
	if !c.hasLoans || len(c.uses) > 0 || c.Around != nil {
		return 0, 0
	}
	return c.memo.ledger.Latch()
}

// leave follows a kernel.
func (c *Construct) leave() {
	if c.isRecalled = c.hasLoans && c.endLoans(); c.hasList || len(c.uses) > 0 {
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
