package check

import "github.com/ferry/ferry/internal/raw"

// A trap stands in for an argument that points at memory of which nothing is known, so that following it faults.
type trap struct {
	name          string
	host, address uint64
}

// traps is address space without memory, whose slots are used in turn.
type traps struct {
	begin uint64
	next  uint64
}

const trapSlots, trapSize = 1024, 1 << 30

func (t *traps) set(r *run, name string, arg *uint64) bool {
	if t.begin == 0 {
		var err error
		if t.begin, err = mapNothing(trapSlots * trapSize); err != nil {
			t.begin = 0
			return false
		}
	}
	// Pointers into one array keep their distance, as a kernel may subtract them.
	for _, other := range r.traps {
		if distance := *arg - other.host; distance+trapSize/4 < trapSize/2 {
			r.traps = append(r.traps, trap{name, *arg, other.address + distance})
			*arg = other.address + distance
			return true
		}
	}
	t.next++
	r.traps = append(r.traps, trap{name, *arg, t.begin + t.next%trapSlots*trapSize + trapSize/2 + *arg%pageSize})
	*arg = r.traps[len(r.traps)-1].address
	return true
}

func (t trap) distance(address uint64) uint64 {
	return max(address, t.address) - min(address, t.address)
}

// untrap puts the host's pointer back wherever a kernel has only stored it.
func (b *block) untrap(traps []trap) {
	if len(traps) == 0 || !b.isStrict {
		return
	}
	first := (b.data.Begin + 7) &^ 7
	words := raw.Slice[uint64](first, int(max(b.data.End, first)-first)/8)
	for _, t := range traps {
		for i, word := range words {
			if word == t.address {
				words[i] = t.host
			}
		}
	}
}
