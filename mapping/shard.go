package mapping

// A shard is an immutable list of entries, sorted and disjoint. A write makes a
// new list and swaps it in. The nil shard is empty.
type shard struct{ members []member }

// A member repeats its entry's first address, so that a search reads one entry only.
type member struct {
	begin HostAddr
	entry *Entry
}

// newShard returns a shard of n members, in one allocation while n is small.
func newShard(n int) *shard {
	switch {
	case n <= 2:
		return withRoom(func(room *[2]member) []member { return room[:n] })
	case n <= 4:
		return withRoom(func(room *[4]member) []member { return room[:n] })
	case n <= 8:
		return withRoom(func(room *[8]member) []member { return room[:n] })
	case n <= 16:
		return withRoom(func(room *[16]member) []member { return room[:n] })
	}
	return &shard{make([]member, n)}
}

func withRoom[Room any](slice func(*Room) []member) *shard {
	s := new(struct {
		shard
		room Room
	})
	s.members = slice(&s.room)
	return &s.shard
}

func (s *shard) list() []member {
	if s == nil {
		return nil
	}
	return s.members
}

// startingBy returns how many members begin at or before a.
func startingBy(members []member, a HostAddr) int {
	low, high := 0, len(members)
	for high-low > 16 {
		if middle := (low + high) / 2; members[middle].begin <= a {
			low = middle + 1
		} else {
			high = middle
		}
	}
	// Counting has no branch to mispredict, and its cache misses overlap.
	count := low
	for _, m := range members[low:high] {
		count += int((m.begin - a - 1) >> 63)
	}
	return count
}

// at returns the visible entry that holds a, or nil.
func (s *shard) at(a HostAddr) *Entry {
	if i := startingBy(s.members, a); i > 0 {
		if e := s.members[i-1].entry; a < e.span.End && e.State().visible() {
			return e
		}
	}
	return nil
}

// overlapping returns the bounds of the members that overlap r, whatever their stage.
func (s *shard) overlapping(r Range) (first, end int) {
	members := s.list()
	end = startingBy(members, r.End-1)
	for first = end; first > 0 && members[first-1].entry.span.End > r.Begin; {
		first--
	}
	return first, end
}

// replacing returns a copy of s with e in place of the members [first, end).
func (s *shard) replacing(first, end int, e *Entry) *shard {
	members := s.list()
	next := newShard(len(members) - (end - first) + 1)
	copy(next.members, members[:first])
	next.members[first] = member{e.span.Begin, e}
	copy(next.members[first+1:], members[end:])
	return next
}

// index returns e's position in s, or -1.
func (s *shard) index(e *Entry) int {
	if i := startingBy(s.list(), e.span.Begin) - 1; i >= 0 && s.members[i].entry == e {
		return i
	}
	return -1
}

// without returns a copy of s that lacks member i and the Gone ones beside it.
// A construct that unmaps many neighbours thus rewrites each shard once.
func (s *shard) without(i int) *shard {
	first, end := i, i+1
	for first > 0 && s.members[first-1].entry.State().Stage() == Gone {
		first--
	}
	for end < len(s.members) && s.members[end].entry.State().Stage() == Gone {
		end++
	}
	if end-first == len(s.members) {
		return nil
	}
	next := newShard(len(s.members) - (end - first))
	copy(next.members[copy(next.members, s.members[:first]):], s.members[end:])
	return next
}
