package mapping

// Stage is where an entry is in its life. Stages only advance, except that a
// failed copy-back returns a Draining entry to Ready, and that a kept entry lives again.
type Stage uint8

// The stages.
const (
	pending  Stage = iota // published, and not yet known to overlap no other entry
	Filling               // its creator is allocating and copying
	Copied                // it has an address and its bytes; pointers are still being attached
	Ready                 // complete
	Draining              // unreferenced, and indexed until its copy-back ends
	Gone                  // no longer mapped

	// A State has two more codes for Ready, which lend.go explains.
	lent
	recalled
)

// State is all that must change together in an entry, packed into one word:
//
//	bits 63-61  stage
//	bit     60  infinite: the dynamic count is not kept
//	bits 59-44  pins: constructs in flight, which keep the device storage alive
//	bits 43-30  hold count (ompx_hold)
//	bits 29-0   dynamic count
type State uint64

// Refs is a set of references to add to an entry or take from it. Each kind is
// the unit of its field in State.
type Refs uint64

// The kinds of reference.
const (
	Dynamic Refs = 1 << 0
	Hold    Refs = 1 << 30
	Pin     Refs = 1 << 44
	// AllDynamic takes the dynamic count to zero, as map(delete) does.
	AllDynamic Refs = maxDynamic
)

const (
	maxDynamic = 1<<30 - 1
	maxHold    = 1<<14 - 1
	maxPins    = 1<<16 - 1

	infiniteBit State = 1 << 60
	stageShift        = 61

	// nearOverflow has the highest bits of the dynamic count and of the pins. Without them, neither can overflow.
	nearOverflow = State((maxDynamic+1)/2*Dynamic | (maxPins+1)/2*Pin)

	// withdrawn marks an entry that lost its insert. An entry that was ever
	// visible cannot get this state, as an infinite entry has no dynamic count.
	withdrawn = State(Gone)<<stageShift | infiniteBit | maxDynamic

	// parked is the state of a kept entry between two lives. With buriedBit, an entry that is Gone has no other.
	parked    = State(Gone)<<stageShift | maxHold*State(Hold) | maxDynamic
	buriedBit = infiniteBit
)

// Stage returns the entry's stage.
func (s State) Stage() Stage {
	const byCode = 0x33543210 // a digit each
	return Stage(uint32(byCode) >> (s >> stageShift * 4) & 7)
}

func (s State) code() Stage { return Stage(s >> stageShift) }

func (s State) mayHaveLoans() bool { return s.code() >= lent }

// Dynamic returns the dynamic count, which is 0 if the count is infinite.
func (s State) Dynamic() int { return int(s & maxDynamic) }

// Hold returns the hold count.
func (s State) Hold() int { return int(s / State(Hold) & maxHold) }

// Infinite reports whether the entry stays mapped whatever its counts.
func (s State) Infinite() bool { return s&infiniteBit != 0 }

// Retired reports whether the entry is gone and no construct still uses it. The
// one change that makes this true obliges its maker to free the storage.
func (s State) Retired() bool { return s.code() == Gone && s.Pins() == 0 }

// Pins returns the number of constructs in flight, but for those that have borrowed the entry.
func (s State) Pins() int { return int(s / State(Pin) & maxPins) }

func (s State) at(stage Stage) State { return s&(1<<stageShift-1) | State(stage)<<stageShift }

func (s State) referenced() bool { return s.Infinite() || s&State(Pin-1) != 0 }

// visible reports whether lookups find the entry.
func (s State) visible() bool { return s.code() != pending && s.code() != Gone }

// joined returns what Join adds to s.
func (s State) joined() State { return State(Pin) | ^s/infiniteBit&State(Dynamic) }

// plus adds refs, unless a count would overflow.
func (s State) plus(refs Refs) (_ State, fits bool) {
	if s.Infinite() {
		refs &^= AllDynamic
	}
	add := State(refs)
	return s + add, s.Dynamic()+add.Dynamic() <= maxDynamic && s.Hold()+add.Hold() <= maxHold && s.Pins()+add.Pins() <= maxPins
}

// available returns as much of refs as s has: counts stop at zero.
func (s State) available(refs Refs) Refs {
	want := State(refs)
	return Refs(min(want.Dynamic(), s.Dynamic())) | Refs(min(want.Hold(), s.Hold()))*Hold | refs&Pin
}
