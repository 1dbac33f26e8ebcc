package mapping

import (
	"errors"

	"github.com/ferry/ferry/internal/testing/yield"
)

// Errors of Retain.
var (
	ErrLeaving  = errors.New("the mapping is being removed")
	ErrOverflow = errors.New("too many references to one mapping")
)

// Retain adds refs to an entry that a lookup found. It takes effect at the
// successful compare-and-swap, and fails with ErrLeaving from Draining on.
func (e *Entry) Retain(refs Refs) (State, error) {
	for {
		s := e.State()
		if s.Stage() >= Draining {
			return s, ErrLeaving
		}
		if next := s + State(refs); refs&^(Dynamic|Pin) == 0 && (s|next)&(nearOverflow|infiniteBit) == 0 { // the usual case
			if e.advance(s, next) {
				return next, nil
			}
			continue
		}
		next, fits := s.plus(refs)
		if !fits {
			return s, ErrOverflow
		}
		if s.code() == lent && next&nearOverflow != 0 {
			e.recall()
		} else if e.swap(s, next) {
			return next, nil
		}
	}
}

// Join is Retain of a Dynamic and a Pin, for an entry that is Ready. It reports whether it took them.
//
// Deprecated: use Retain.
func (e *Entry) Join() bool {
	for s := e.State(); s.Stage() == Ready && s&nearOverflow == 0; s = e.State() {
		if yield.Point("entry: join"); e.word.CompareAndSwap(uint64(s), uint64(s+s.joined())) {
			return true
		}
	}
	return false
}

// Leave undoes Join, unless that would end the mapping. It reports whether it did.
//
// Deprecated: use Release.
func (e *Entry) Leave() bool {
	for s := e.State(); s.Stage() == Ready && (s.Dynamic() > 1 || s.Infinite()); s = e.State() {
		if yield.Point("entry: leave"); e.word.CompareAndSwap(uint64(s), uint64(s-s.joined())) {
			return true
		}
	}
	return false
}

// A Release is the outcome of taking references from an entry.
type Release struct {
	State State // afterwards
	Taken Refs
	Last  bool // this release, and no other, ended the mapping
	Early bool // the entry was still Filling
}

// Release takes refs from e. The last release leaves it Gone.
func (e *Entry) Release(refs Refs) Release { return e.release(refs, Gone) }

// Drain is Release for a caller that copies back after the last release. That
// leaves e Draining and the caller's pin in place, until Finish or Restore.
func (e *Entry) Drain(refs Refs) Release { return e.release(refs, Draining) }

func (e *Entry) release(refs Refs, final Stage) Release {
	// Most mappings end with the region that made them.
	if own := e.State(); refs == Dynamic|Pin && own.at(0) == State(refs) && own.code() <= Ready {
		next, taken := State(0).at(Gone), refs
		if final == Draining {
			next, taken = State(Pin).at(Draining), Dynamic
		}
		if e.advance(own, next) {
			e.tellListeners()
			return Release{State: next, Taken: taken, Last: true, Early: own.code() == Filling}
		}
	}
	for hasRecalled := false; ; {
		s := e.State()
		if refs&^(Dynamic|Pin) == 0 && s.Dynamic() > int(refs&Dynamic) { // and most other releases leave a count
			if e.advance(s, s-State(refs)) {
				return Release{State: s - State(refs), Taken: refs, Early: s.code() == Filling}
			}
			continue
		}
		taken := s.available(refs)
		next := s - State(taken)
		if s.mayHaveLoans() && !hasRecalled && next.Dynamic() == 0 && !s.Infinite() {
			e.recall()
			hasRecalled = true
			continue
		}
		last := s.Stage() < Draining && !next.referenced()
		if last {
			if next = next.at(final); final == Draining {
				next, taken = next+State(taken&Pin), taken&^Pin
			}
		}
		if e.swap(s, next) {
			return Release{next, taken, last, s.code() == Filling}
		}
	}
}

// Finish ends the caller's Drain and takes its pin.
func (e *Entry) Finish() State {
	for {
		if s := e.State(); e.advance(s, s.at(Gone)-State(Pin)) {
			e.tellListeners()
			return s.at(Gone) - State(Pin)
		}
	}
}

// Restore undoes a release by a caller that still has its pin, as far as
// other releases have left the entry in being.
func (e *Entry) Restore(r Release) {
	e.change(func(s State) State {
		if r.Last && s.Stage() == Draining {
			s = s.at(recalled) // another release may still be in its recall
		}
		if next, fits := s.plus(r.Taken); fits && s.Stage() < Draining {
			return next
		}
		return s
	})
}
