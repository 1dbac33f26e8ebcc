package construct

import (
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/share"
	"github.com/ferry/ferry/mapping"
)

// none stands for a missing index.
const none = -1

// A use is one construct's dealings with one entry, however many items refer to it.
type use struct {
	entry *mapping.Entry
	held  mapping.Refs // what this construct has added and must account for
	lent  mapping.Refs // what a loan stands for, if the list has borrowed the entry
	drop  mapping.Refs // what its release takes besides
	label uintptr
	// results covers what is copied back if the release is the last. A list sets it only to prefetch.
	results mapping.Range

	released      mapping.Release
	lastUpdate    int32 // index in updates, or none
	isNew         bool
	mayCopyOut    bool // some item is copied back if this release is the last
	isCopiedWhole bool // the take step has issued the upload of all of it
	turn          turn
	claim         *share.Claim // made at the first need, and left for the next construct's use
}

// useSet finds a construct's use of an entry in constant time.
type useSet struct {
	uses []use
	// recent is the use that the last lookup found. A mapper's components keep
	// coming back to one array.
	recent  int32
	index   map[*mapping.Entry]int32 // covers uses[:indexed]; filled on demand
	indexed int
}

// maxScannedUses is the length up to which a scan is quicker than the map.
const maxScannedUses = 24

func (s *useSet) useOf(e *mapping.Entry) int32 {
	if len(s.uses) <= maxScannedUses {
		for i := range s.uses {
			if s.uses[i].entry == e {
				s.recent = int32(i)
				return s.recent
			}
		}
		return none
	}
	if s.uses[s.recent].entry == e {
		return s.recent
	}
	if s.index == nil {
		s.index = map[*mapping.Entry]int32{}
	}
	for ; s.indexed < len(s.uses); s.indexed++ {
		s.index[s.uses[s.indexed].entry] = int32(s.indexed)
	}
	i, found := s.index[e]
	if !found {
		return none
	}
	s.recent = i
	return i
}

func (s *useSet) addUse(e *mapping.Entry, held mapping.Refs, label uintptr, isNew bool) int32 {
	u := raw.Extend(&s.uses)
	u.entry, u.held, u.drop, u.label, u.lastUpdate, u.isNew = e, held, 0, label, none, isNew
	u.lent, u.mayCopyOut, u.isCopiedWhole, u.turn = 0, false, false, turnUnasked
	u.results = mapping.Range{}
	u.released = mapping.Release{}
	return int32(len(s.uses) - 1)
}

// holdsRecent reports whether the last lookup found e, of which the construct holds a pin and the given counts.
func (s *useSet) holdsRecent(e *mapping.Entry, counts mapping.Refs) bool {
	return int(s.recent) < len(s.uses) && s.uses[s.recent].entry == e && (counts|mapping.Pin)&^(s.uses[s.recent].held|s.uses[s.recent].lent) == 0
}

// entryAt returns the entry of a use, or nil for none.
func (s *useSet) entryAt(use int32) *mapping.Entry {
	if use == none {
		return nil
	}
	return s.uses[use].entry
}

func (s *useSet) isNew(use int32) bool { return use != none && s.uses[use].isNew }

func (s *useSet) dropUsesFrom(first int) {
	for i := first; i < len(s.uses); i++ {
		s.uses[i].entry = nil
	}
	if s.indexed > 0 {
		clear(s.index)
	}
	s.uses, s.recent, s.indexed = s.uses[:first], 0, 0
}

// at returns the entry that holds a, or nil.
func (c *Construct) at(a mapping.HostAddr) *mapping.Entry {
	if len(c.uses) > 0 {
		if e := c.uses[c.recent].entry; e.Range().Begin <= a && a < e.Range().End && e.State().Stage() != mapping.Gone {
			return e
		}
	}
	return c.table.At(a)
}

// find is Table.Find.
func (c *Construct) find(r mapping.Range) *mapping.Entry {
	if e := c.at(r.Begin); e != nil {
		return e
	}
	return c.table.Find(r)
}

// retain makes sure that the construct holds a pin and the given counts on e.
func (c *Construct) retain(e *mapping.Entry, counts mapping.Refs, label uintptr) (int32, error) {
	i, missing := c.useOf(e), counts|mapping.Pin
	if i != none {
		if missing &^= c.uses[i].held | c.uses[i].lent; missing == 0 {
			return i, nil
		}
	}
	state, err := e.Retain(missing)
	if err != nil {
		return none, err
	}
	if i != none {
		c.uses[i].held |= missing
		return i, nil
	}
	c.awaitsOthers = c.awaitsOthers || state.Stage() != mapping.Ready
	return c.addUse(e, missing, label, false), nil
}
