// Package share lets updates of disjoint ranges hold one turn together, with no write to a line that another reads.
//
// Each updater has a seat on the turn's board. It writes its range there, and then looks at the other seats, so
// of two that overlap at least one sees the other and steps back. A seat also has a reach, which covers
// all that it has held of late and soon stops changing. Only a seat whose reach overlaps is looked at more closely.
package share

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/testing/yield"
)

// A Board belongs to one turn. Whoever has that turn hands it to the board with Open. The board has it
// until it has been closed and its last seat is empty, and then calls Drained.
type Board struct {
	Subject unsafe.Pointer // what the turn is for
	Drained func()

	phase atomic.Uint64 // counts up through the phases, so that none is taken for an earlier one
	seats atomic.Pointer[[]*seat]
}

const (
	closed = iota
	open
	closing
	phases
)

// maxSeats bounds what each update reads. Later updaters take turns.
const maxSeats = 256

type seat struct {
	owner              unsafe.Pointer
	reachFrom, reachTo raw.Word
	_                  [104]byte // processors fetch lines in pairs, and the others read only the pair above
	begin              raw.Word
	end                atomic.Uint64 // 0 while the seat is empty
	meetings           int           // of its reach with another
	_                  [104]byte
}

// A Claim is one updater's wish for the range [Begin, End). An Owner has one claim at a time.
type Claim struct {
	Owner      unsafe.Pointer
	Begin, End uint64

	board    *Board // the last that it was seated on
	seat     *seat
	isSeated bool
	_        [23]byte // fills a cache line, so that two threads' claims share none
}

// IsSeated reports whether c shares the turn, until Leave.
func (c *Claim) IsSeated() bool { return c.isSeated }

// Overlaps reports whether c shares a byte with [begin, end).
func (c *Claim) Overlaps(begin, end uint64) bool { return c.Begin < end && begin < c.End }

// Enter seats c if the board is open and nobody on it overlaps c, and reports whether it has.
func (b *Board) Enter(c *Claim) bool {
	if yield.Point("share: enter"); b.phase.Load()%phases != open || !b.Seat(c) {
		return false
	}
	if yield.Point("share: seated"); b.phase.Load()%phases != open {
		c.Leave()
	}
	return c.IsSeated()
}

// Return is Enter of the board that c was last seated on, if that is the subject's.
func (c *Claim) Return(subject unsafe.Pointer) bool {
	return c.board != nil && c.board.Subject == subject && c.board.Enter(c)
}

// Seat is Enter for whoever has the turn and is about to call Open.
func (b *Board) Seat(c *Claim) bool {
	if c.board != b || c.seat.owner != c.Owner {
		found := b.seatOf(c.Owner)
		if found == nil {
			return false
		}
		c.board, c.seat = b, found
	}
	own := c.seat
	own.extendReach(c)
	yield.Point("share: sit")
	own.begin.Set(c.Begin)
	own.end.Store(c.End) // which orders the writes above before the reads below
	c.isSeated = true
	yield.Point("share: look around")
	for _, other := range *b.seats.Load() {
		// A range that is read in the middle of its change belongs to an update that will see this one.
		from, to := other.reachFrom.Get(), other.reachTo.Get()
		if other == own || from >= own.reachTo.Get() || to <= own.reachFrom.Get() {
			continue
		}
		if own.meetings++; c.Overlaps(from, to) {
			if end := other.end.Load(); c.Overlaps(other.begin.Get(), end) {
				c.Leave()
				return false
			}
		}
	}
	return true
}

// extendReach starts again from c when the reach has often met another, as threads may have changed their parts.
func (s *seat) extendReach(c *Claim) {
	const maxMeetings = 1024
	restarts := s.reachTo.Get() == 0 || s.meetings >= maxMeetings
	if restarts {
		s.meetings = 0
	}
	if restarts || c.Begin < s.reachFrom.Get() {
		s.reachFrom.Set(c.Begin)
	}
	if restarts || c.End > s.reachTo.Get() {
		s.reachTo.Set(c.End)
	}
}

func (b *Board) seatOf(owner unsafe.Pointer) *seat {
	for {
		var seats []*seat
		old := b.seats.Load()
		if old != nil {
			seats = *old
		}
		for _, s := range seats {
			if s.owner == owner {
				return s
			}
		}
		if len(seats) == maxSeats {
			return nil
		}
		b.seats.CompareAndSwap(old, new(append(slices.Clip(seats), &seat{owner: owner})))
	}
}

// Leave ends the update of a claim that is seated.
func (c *Claim) Leave() {
	yield.Point("share: leave")
	c.seat.end.Store(0)
	c.isSeated = false
	c.board.drainIfEmpty()
}

// Open hands the turn to the board. Newcomers may enter only if admits is true.
func (b *Board) Open(admits bool) {
	if admits {
		b.phase.Add(open)
	} else {
		b.phase.Add(closing)
		b.drainIfEmpty()
	}
}

// Close turns newcomers away, if the board is open.
func (b *Board) Close() {
	yield.Point("share: close")
	if phase := b.phase.Load(); phase%phases == open && b.phase.CompareAndSwap(phase, phase+1) {
		b.drainIfEmpty()
	}
}

func (b *Board) drainIfEmpty() {
	yield.Point("share: drain")
	phase := b.phase.Load()
	if phase%phases != closing || slices.ContainsFunc(*b.seats.Load(), func(s *seat) bool { return s.end.Load() != 0 }) {
		return
	}
	if yield.Point("share: drained"); b.phase.CompareAndSwap(phase, phase+1) {
		b.Drained()
	}
}
