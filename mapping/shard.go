package mapping

import (
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// A shard is an immutable list of entries, sorted and disjoint. A write makes a
// new list and swaps it in. The nil shard is empty.
//
// The members follow the length in the same allocation. So a lookup fetches both at
// once, and a shard of one member takes 24 bytes.
type shard struct {
	len     uint16
	isSpare bool
	seen    atomic.Bool // if it is a spare's
	first   member
}

// A member repeats its entry's first address, so that a search reads one entry only.
type member struct {
	begin HostAddr
	entry *Entry
}

// shardMakers[i] makes room for 1<<i members. A leaf has no more members than bytes.
var shardMakers = [leafShift + 1]func() *shard{
	func() *shard { return new(shard) }, withRoom[[1]member], withRoom[[3]member], withRoom[[7]member], withRoom[[15]member],
	withRoom[[31]member], withRoom[[63]member], withRoom[[127]member], withRoom[[255]member], withRoom[[511]member],
}

func withRoom[Room any]() *shard {
	return &new(struct {
		shard
		_ Room
	}).shard
}

func newShard(n int) *shard {
	s := shardMakers[bits.Len(uint(n-1))]()
	s.len = uint16(n)
	return s
}

func (s *shard) members() []member { return unsafe.Slice(&s.first, s.len) }

func (s *shard) list() []member {
	if s == nil {
		return nil
	}
	return s.members()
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
	m := &s.first
	if a < m.begin {
		return nil
	}
	if s.len > 1 {
		m = &s.members()[startingBy(s.members(), a)-1]
	}
	if e := m.entry; a < e.span.End && e.State().visible() {
		return e
	}
	return nil
}

// overlapping returns the bounds of the members that overlap r, whatever their stage.
func (s *shard) overlapping(r Range) (first, end int) {
	if s == nil {
		return 0, 0
	}
	members := s.members()
	end = startingBy(members, r.End-1)
	for first = end; first > 0 && members[first-1].entry.span.End > r.Begin; {
		first--
	}
	return first, end
}

// replacing returns a copy of s with e in place of the members [first, end).
func (s *shard) replacing(first, end int, e *Entry) *shard {
	old := s.list()
	if len(old) == end-first {
		return &shard{len: 1, first: member{e.span.Begin, e}}
	}
	next := newShard(len(old) - (end - first) + 1)
	members := next.members()
	copy(members, old[:first])
	members[first] = member{e.span.Begin, e}
	copy(members[first+1:], old[end:])
	return next
}

// index returns e's position in s, or -1.
func (s *shard) index(e *Entry) int {
	if s != nil && s.first.entry == e {
		return 0
	}
	if i := startingBy(s.list(), e.span.Begin) - 1; i >= 0 && s.members()[i].entry == e {
		return i
	}
	return -1
}

// without returns a copy of s that lacks member i and the dead ones beside it.
// A construct that unmaps many neighbours thus rewrites each shard once.
func (s *shard) without(i int) *shard {
	old, first, end := s.members(), i, i+1
	for first > 0 && old[first-1].entry.isDead() {
		first--
	}
	for end < len(old) && old[end].entry.isDead() {
		end++
	}
	if end-first == len(old) {
		return nil
	}
	next := newShard(len(old) - (end - first))
	copy(next.members()[copy(next.members(), old[:first]):], old[end:])
	return next
}
