// Package loan lets a thread use a shared thing without writing to it. Instead of changing
// the thing's count, the thread notes it in a ledger of its own. Whoever would end the
// thing first recalls its loans, which turns each into the count that it stood for.
//
// The borrower                        The recaller
//
//	Begin                              stops the lending of the thing, for good
//	puts its Mark on each thing        reads the marks
//	sees that the thing is lent        flags each such ledger
//	Note, Open                         in one that is open: counts, and tags the slot
//	Close, or else Settle
//
// A borrower that saw the thing lent is flagged after its Begin. Then either its Open
// fails, or it is open and its loan is counted. Nobody waits, and several may recall at once.
package loan

import (
	"iter"
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/testing/yield"
)

// Slots is the most loans that a ledger holds.
const Slots = 128

// A Ledger holds the loans of one piece of work at a time.
type Ledger struct {
	word atomic.Uint64 // 0, or what Open made it, with or without flagged
	// Mark is how a thing remembers this borrower. It has the lowest MarkBits bits at most.
	Mark    uint32
	isTaken atomic.Bool
	slots   [Slots]unsafe.Pointer // one more than the thing's address once the loan is counted
}

const (
	flagged = 1 << iota
	open
	termsShift = 8
	countShift = 16
)

// A mark has one bit for a ledger's column and one for its row. So the marks of a thing that
// one thread has borrowed name that thread's ledger alone, up to columns*rows threads.
const (
	columns, rows = 16, 11
	MarkBits      = columns + rows
)

// ledgers has no gaps, and a ledger never leaves it.
var ledgers [1024]atomic.Pointer[Ledger]

// Take returns an unused ledger, or nil if the process has as many as it may.
func Take() *Ledger {
	for i := range ledgers {
		if ledgers[i].Load() == nil {
			ledgers[i].CompareAndSwap(nil, &Ledger{Mark: 1<<(i%columns) | 1<<(columns+i/columns%rows)})
		}
		if l := ledgers[i].Load(); !l.isTaken.Load() && !l.isTaken.Swap(true) {
			return l
		}
	}
	return nil
}

// GiveBack is for a ledger that is not open.
func (l *Ledger) GiveBack() { l.isTaken.Store(false) }

// Begin comes before the borrower looks at any thing.
func (l *Ledger) Begin() {
	if yield.Point("loan: begin"); l.word.Load() != 0 {
		l.word.Store(0)
	}
}

// Note puts a thing in a slot of a ledger that is not open. Open orders the write.
//
//go:norace
func (l *Ledger) Note(slot int, thing unsafe.Pointer) { l.slots[uint(slot)%Slots] = thing }

// Open starts the loans of the first slots, unless some recall has come since Begin.
// A recaller is told the terms.
func (l *Ledger) Open(count int, terms uint8) bool {
	yield.Point("loan: open")
	return l.word.CompareAndSwap(0, uint64(count)<<countShift|uint64(terms)<<termsShift|open)
}

// Close ends the loans, unless some recall has come since Open.
func (l *Ledger) Close() bool {
	yield.Point("loan: close")
	return l.word.CompareAndSwap(l.word.Load()&^flagged, 0)
}

// Latch lets C code do what Close does: swap the word at the address from the value to 0.
func (l *Ledger) Latch() (address uintptr, value uint64) {
	return uintptr(unsafe.Pointer(&l.word)), l.word.Load() &^ flagged
}

// Settle ends the loans that Close could not, and gives keep each thing whose count the borrower now has.
func (l *Ledger) Settle(keep func(thing unsafe.Pointer)) {
	// Backwards, since a recaller counts only the first slot of a thing that is in several.
	for slot := int(l.word.Load()>>countShift) - 1; slot >= 0; slot-- {
		yield.Point("loan: settle")
		if thing := atomic.SwapPointer(&l.slots[slot], nil); uintptr(thing)%2 == 1 {
			keep(unsafe.Add(thing, -1))
		}
	}
	l.word.Store(0)
}

// Has reports whether the ledger is open and has a thing.
func (l *Ledger) Has(thing unsafe.Pointer) bool {
	slot, _ := l.find(l.word.Load(), thing)
	return slot != nil
}

func (l *Ledger) find(word uint64, thing unsafe.Pointer) (slot *unsafe.Pointer, isCounted bool) {
	for i := range word >> countShift {
		if found := atomic.LoadPointer(&l.slots[i]); uintptr(found)&^1 == uintptr(thing) {
			return &l.slots[i], found != thing
		}
	}
	return nil, false
}

// Recall has each loan of a thing counted, once the thing is lent no more. count reports
// whether it could add the count, and uncount takes back one that proved needless.
func Recall(thing unsafe.Pointer, marks uint32, count func(terms uint8) bool, uncount func(terms uint8)) {
	for l := range marked(marks) {
		yield.Point("loan: flag")
		word := l.word.Or(flagged)
		terms := uint8(word >> termsShift)
		if slot, isCounted := l.find(word, thing); slot != nil && !isCounted && count(terms) {
			if yield.Point("loan: tag"); !atomic.CompareAndSwapPointer(slot, thing, unsafe.Add(thing, 1)) {
				uncount(terms)
			}
		}
	}
}

// Count returns how many loans of a thing on the given terms are open and not counted.
func Count(thing unsafe.Pointer, marks uint32, terms uint8) (loans int) {
	for l := range marked(marks) {
		word := l.word.Load()
		if slot, isCounted := l.find(word, thing); slot != nil && !isCounted && uint8(word>>termsShift) == terms {
			loans++
		}
	}
	return loans
}

// marked yields the ledgers whose marks are among the given ones.
func marked(marks uint32) iter.Seq[*Ledger] {
	return func(visit func(*Ledger) bool) {
		for inRows := marks >> columns; inRows != 0; inRows &= inRows - 1 {
			for inColumns := uint16(marks); inColumns != 0; inColumns &= inColumns - 1 {
				i := bits.TrailingZeros32(inRows)*columns + bits.TrailingZeros16(inColumns)
				for ; i < len(ledgers) && ledgers[i].Load() != nil; i += rows * columns {
					if !visit(ledgers[i].Load()) {
						return
					}
				}
			}
		}
	}
}
