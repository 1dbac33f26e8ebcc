package mapping

import (
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/testing/yield"
)

// The tree's shape. A wider node shortens the walk, but lengthens the list of
// crossing entries that every write to it copies (BenchmarkTable).
const (
	leafShift   = 9 // a leaf shard covers 512 bytes
	fanoutShift = 5
	fanout      = 1 << fanoutShift
	rootShift   = leafShift + 9*fanoutShift // the root's children are 1<<rootShift bytes each
	// A region is a node with this shift, which covers 512 MiB. A process uses few of
	// them, and most walks start at one.
	regionShift = leafShift + 3*fanoutShift
)

// A node divides its part of the address space among its children. Below the
// lowest nodes the children are shards; elsewhere they are nodes.
type node struct {
	// crossing holds the entries that lie within the node but within no one
	// child. Each covers a boundary, so there are fewer of them than children.
	crossing slot
	seal     atomic.Uint64
	parent   *node
	begin    HostAddr
	children [fanout]atomic.Pointer[node]
}

// leaf views child i of a lowest node as what it is there, a shard. The pointer
// types differ only to the compiler, and no slot is ever used as both.
func (n *node) leaf(i HostAddr) *slot {
	return (*slot)(unsafe.Pointer(&n.children[i]))
}

func childIndex(a HostAddr, shift uint) HostAddr { return a >> (shift & 63) % fanout }

// homeShift returns the shift of the node that holds r, and whether r crosses
// that node's children. If not, it lives in a leaf shard of that node.
func homeShift(r Range) (shift uint, crossing bool) {
	differing := bits.Len64(uint64(r.Begin ^ (r.End - 1)))
	if differing <= leafShift {
		return leafShift, false
	}
	return uint(leafShift + (differing-1-leafShift)/fanoutShift*fanoutShift), true
}

func (n *node) home(r Range, crossing bool) *slot {
	if crossing {
		return &n.crossing
	}
	return n.leaf(childIndex(r.Begin, leafShift))
}

// walk calls visit, until it returns false, for the entries in and below n that
// overlap r, whatever their stage.
func (n *node) walk(shift uint, r Range, visit func(*Entry) bool) bool {
	return n.crossing.load().walk(r, visit) && n.walkChildren(shift, r, visit)
}

// walkChildren is walk without n's own entries. r must lie within n.
func (n *node) walkChildren(shift uint, r Range, visit func(*Entry) bool) bool {
	for i, last := r.Begin>>(shift&63), (r.End-1)>>(shift&63); i <= last; i++ {
		if n.leaf(i%fanout).Load() != nil && !n.walkChild(shift, i, r, visit) { // a child of either kind
			return false
		}
	}
	return true
}

func (n *node) walkChild(shift uint, i HostAddr, r Range, visit func(*Entry) bool) bool {
	if shift == leafShift {
		return n.leaf(i%fanout).load().walk(r, visit)
	}
	child := n.children[i%fanout].Load()
	return child == nil || child.walk(shift-fanoutShift, r.Intersect(Range{i << shift, (i + 1) << shift}), visit)
}

func (s *shard) walk(r Range, visit func(*Entry) bool) bool {
	if s == nil {
		return true
	}
	yield.Point("table: read shard")
	first, end := s.overlapping(r)
	for _, m := range s.members()[first:end] {
		if !visit(m.entry) {
			return false
		}
	}
	return true
}

// A node's seal lets a sweep remove it while inserts go on. It is even while
// the node is open. The sweep makes it odd, finds the node empty, and swaps it
// to sealed. An insert publishes first and then reopens every node on its path,
// so either the sweep sees the entry or the insert sees the seal. Reopening
// counts upwards, so a sweep that was interrupted cannot finish later.
const sealed = ^uint64(0)

// keepOpen reports whether n will stay in the tree for what is already in it.
func (n *node) keepOpen() bool {
	for {
		seal := n.seal.Load()
		if seal%2 == 0 || seal == sealed {
			return seal != sealed
		}
		yield.Point("table: reopen")
		n.seal.CompareAndSwap(seal, seal+1)
	}
}

func (n *node) empty() bool {
	for i := range HostAddr(fanout) {
		if n.leaf(i).Load() != nil { // of either kind: a node is at least as large as a shard
			return false
		}
	}
	return n.crossing.Load() == nil
}

func (n *node) trySeal() bool {
	seal := n.seal.Load()
	if seal == sealed {
		return true
	}
	if !n.empty() || !n.seal.CompareAndSwap(seal, seal|1) {
		return false
	}
	yield.Point("table: sealing")
	if !n.empty() {
		return false
	}
	yield.Point("table: found empty")
	return n.seal.CompareAndSwap(seal|1, sealed)
}

// sweep removes the empty nodes below n, and returns how many nodes remain.
func (n *node) sweep(shift uint) (remaining int64) {
	if shift == leafShift {
		return 0
	}
	for i := range n.children {
		child := n.children[i].Load()
		if child == nil {
			continue
		}
		if below := child.sweep(shift - fanoutShift); below == 0 && child.trySeal() {
			yield.Point("table: sealed")
			n.children[i].CompareAndSwap(child, nil)
		} else {
			remaining += below + 1
		}
	}
	return remaining
}
