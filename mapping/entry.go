package mapping

import (
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/loan"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/testing/yield"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// Storage says what an entry's device address refers to. It is a fact of the
// entry: a device address may equal the host's by chance.
type Storage uint8

// The kinds of storage.
const (
	Allocated  Storage = iota // a block that the runtime frees with the entry
	Shared                    // the host's own bytes, under unified shared memory
	Associated                // the program's device memory; the count is infinite
	Declared                  // a variable of a loaded image; the count is infinite
)

// An Entry is one mapped range. It fills one cache line. Entries are never
// reused for another range, so a stale pointer finds one that is Gone or, after Keep, revived.
type Entry struct {
	word    atomic.Uint64 // a State
	span    Range
	base    HostAddr
	device  raw.Word       // the address of span.Begin; written by the creator before the entry is Copied
	origin  unsafe.Pointer // an *Origin, which is loaded and stored atomically
	rare    atomic.Pointer[rare]
	updates atomic.Int32 // the update that has the turn, plus those that wait for it
	traits  atomic.Uint32
}

// The parts of an entry's traits. Bits are only added, as long as any other goroutine may know of it.
const (
	borrowerTraits = 1<<loan.MarkBits - 1 // the marks of the ledgers that it has been lent to
	keptTrait      = 1 << loan.MarkBits
	forgottenTrait = keptTrait << 1
	spareTrait     = keptTrait << 2
	storageShift   = loan.MarkBits + 3
)

// rare is what most entries never need.
type rare struct {
	attached atomic.Pointer[shadow.Set]
	change   atomic.Pointer[queue.Future] // ends at the next change of stage
	failure  atomic.Pointer[error]
	filled   atomic.Pointer[devices.Event] // until somebody follows it
}

// followed takes the place of an event that somebody follows.
var followed = new(devices.Event)

func (e *Entry) needRare() *rare {
	if e.rare.Load() == nil {
		e.rare.CompareAndSwap(nil, new(rare))
	}
	return e.rare.Load()
}

// Range returns the host bytes that e maps.
func (e *Entry) Range() Range { return e.span }

// Base returns the address of the object of which e maps a part or the whole.
func (e *Entry) Base() HostAddr { return e.base }

// Storage returns the kind of e's device storage.
func (e *Entry) Storage() Storage { return Storage(e.traits.Load() >> storageShift) }

// Origin returns what is known of the variable behind e, or nil.
func (e *Entry) Origin() *Origin { return (*Origin)(atomic.LoadPointer(&e.origin)) }

// State returns e's stage and counts at this instant.
func (e *Entry) State() State { return State(e.word.Load()) }

// Translate returns the device address that corresponds to a, which may lie
// outside e. The caller must have created e, or seen it Copied.
func (e *Entry) Translate(a HostAddr) devices.Addr {
	return devices.Addr(e.device.Get()) + devices.Addr(a-e.span.Begin)
}

// Place gives a Filling entry its device address. Only its creator may call it.
func (e *Entry) Place(device devices.Addr) { e.device.Set(uint64(device)) }

func (e *Entry) swap(from, to State) bool {
	yield.Point("entry: swap")
	if !e.word.CompareAndSwap(uint64(from), uint64(to)) {
		return false
	}
	if from.Stage() != to.Stage() {
		e.tellListeners()
	}
	return true
}

func (e *Entry) tellListeners() {
	if e.rare.Load() != nil {
		e.endChange()
	}
}

func (e *Entry) endChange() {
	if r := e.rare.Load(); r.change.Load() != nil {
		if change := r.change.Swap(nil); change != nil {
			change.Complete(nil)
		}
	}
}

// advance is swap without telling the listeners, and can be inlined.
func (e *Entry) advance(from, to State) bool {
	yield.Point("entry: swap")
	return e.word.CompareAndSwap(uint64(from), uint64(to))
}

// Changed returns a future that ends once e is no longer at the given stage.
// It may also end sooner, so look again after waiting.
func (e *Entry) Changed(from Stage) *queue.Future {
	yield.Point("entry: listen")
	r, change := e.needRare(), new(queue.Future)
	for !r.change.CompareAndSwap(nil, change) {
		if shared := r.change.Load(); shared != nil {
			change = shared
			break
		}
	}
	// Whoever changed the stage before the future was there has not ended it.
	if e.State().Stage() != from {
		return queue.Completed(nil)
	}
	e.followFilled(r)
	return change
}

// ReadyAfter lets whoever waits for a Filling entry make it Ready once filled has
// ended. So its creator need not look before its kernel has ended, and if the entry
// is still Filling then, nobody else has used it.
func (e *Entry) ReadyAfter(filled *devices.Event) {
	r := e.needRare()
	if r.filled.Store(filled); r.change.Load() != nil {
		e.followFilled(r)
	}
}

func (e *Entry) followFilled(r *rare) {
	yield.Point("entry: follow")
	if filled := r.filled.Load(); filled != nil && filled != followed && r.filled.CompareAndSwap(filled, followed) {
		queue.Follow(*filled).OnComplete(func(err error) {
			if err == nil { // the creator reports a failure
				e.Reach(Ready)
			}
		})
	}
}

// Reach moves an entry on to Copied or Ready. Only its creator may call it.
func (e *Entry) Reach(stage Stage) {
	for s := e.State(); s.code() < stage; s = e.State() {
		if e.advance(s, s.at(stage)) {
			e.tellListeners()
			return
		}
	}
}

// Fail ends an entry whose creator could not complete it. All who have
// retained it meanwhile see it Gone, and get err from Err.
func (e *Entry) Fail(err error) {
	e.needRare().failure.Store(&err)
	e.change(func(s State) State { return s.at(Gone) })
}

// Err returns the error given to Fail, if any.
func (e *Entry) Err() error {
	if r := e.rare.Load(); r != nil && r.failure.Load() != nil {
		return *r.failure.Load()
	}
	return nil
}

// Evict ends an entry with an infinite count, unless it is held or already Gone.
func (e *Entry) Evict() (after State, evicted bool) {
	for hasRecalled := false; ; {
		switch s := e.State(); {
		case !s.Infinite() || s.Hold() > 0 || s.Stage() != Ready:
			return s, false
		case s.mayHaveLoans() && !hasRecalled:
			e.recall()
			hasRecalled = true
		case e.swap(s, s.at(Gone)):
			return s.at(Gone), true
		}
	}
}

func (e *Entry) change(f func(State) State) {
	for s := e.State(); !e.swap(s, f(s)); {
		s = e.State()
	}
}
