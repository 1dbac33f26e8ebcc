package mapping

import (
	"unsafe"

	"github.com/ferry/ferry/internal/loan"
	"github.com/ferry/ferry/internal/testing/yield"
)

// A Ready entry can be lent, so that the constructs which use it write nothing to it. It is lent only
// while its dynamic count is above zero. A release that would end that first recalls the
// loans, and each becomes the references that its construct would have taken. So a
// loan is never observed to differ from those references. Package loan has the protocol.

// A loan stands for a Pin, and for a Dynamic if that is its terms.
func loanRefs(terms uint8) Refs { return Pin | Refs(terms) }

// IsLentTo reports whether a ledger that has begun may note e. It is for ferry's own use.
func (e *Entry) IsLentTo(l *loan.Ledger) bool {
	yield.Point("entry: lent")
	return l.Mark&^e.traits.Load() == 0 && e.State().code() == lent
}

// LendTo makes IsLentTo true if it can, and reports whether it is. It is for ferry's own use.
// An entry that only constructs in flight refer to is not lent, as its recall would follow at once.
func (e *Entry) LendTo(l *loan.Ledger) bool {
	for s := e.State(); s.code() != lent; s = e.State() {
		if s.code() != Ready || s&nearOverflow != 0 || !s.Infinite() && s.Dynamic() <= s.Pins() {
			return false
		}
		e.swap(s, s.at(lent))
	}
	if l.Mark&^e.traits.Load() != 0 {
		e.traits.Or(l.Mark)
	}
	return e.IsLentTo(l)
}

// Loans returns how many regions in flight have borrowed e. Its dynamic count leaves them out.
func (e *Entry) Loans() int {
	if e.State().Infinite() {
		return 0
	}
	return loan.Count(unsafe.Pointer(e), e.traits.Load()&borrowerTraits, uint8(Dynamic))
}

// recall ends the lending of e for the rest of its life, and returns when each loan has been counted.
func (e *Entry) recall() {
	for s := e.State(); s.code() == lent && !e.swap(s, s.at(recalled)); {
		s = e.State()
	}
	count := func(terms uint8) bool {
		_, err := e.Retain(loanRefs(terms)) // it cannot overflow, as a lent entry is recalled long before
		return err == nil
	}
	// This leaves the stage alone. If no reference is left, the caller's release is the last.
	uncount := func(terms uint8) {
		e.change(func(s State) State { return s - State(s.available(loanRefs(terms))) })
	}
	loan.Recall(unsafe.Pointer(e), e.traits.Load()&borrowerTraits, count, uncount)
}
