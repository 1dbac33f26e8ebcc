package coherence

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// A Memory shares one device's budget out among tasks.
//
// A claim is admitted whole or not at all, and only if all the admitted ones then fit in the budget
// together. So one that waits holds nothing, and one that has been admitted can always make its
// room by evicting idle replicas: it waits for transfers, and never for a task. Claims make their
// room in turns, and only the one whose turn it is frees or allocates.
type Memory struct {
	device *offload.Device
	budget uint64

	Evictions, Waits atomic.Uint64

	mu       probe.Mutex
	claimed  uint64 // the bytes of the admitted claims, in which a replica counts once
	used     uint64 // the bytes of the blocks, and the scratch of the claims that have had their turn
	admitted int
	waiting  []*Claim // by rank
	alone    *Claim   // admitted, and keeping the others out until it has its blocks
	idle     replica  // heads the ring of those that have a block and no claim; its newer is the oldest
	lastTurn *queue.Future
}

// NewMemory returns the memory of a device. A budget of 0 leaves the limit to the driver.
func NewMemory(device *offload.Device, budget uint64) *Memory {
	m := &Memory{device: device, budget: cmp.Or(budget, math.MaxInt64), lastTurn: queue.Completed(nil)}
	m.idle.older, m.idle.newer = &m.idle, &m.idle
	return m
}

// A Rank says which of two tasks goes first.
type Rank struct {
	Priority int
	Time     uint64 // of its submission
}

// Precedes reports whether r goes before other.
func (r Rank) Precedes(other Rank) bool {
	return r.Priority > other.Priority || r.Priority == other.Priority && r.Time < other.Time
}

// admit returns nil if it has admitted c, or else a future that ends when it has, or fails when c's context ends.
func (m *Memory) admit(c *Claim) *queue.Future {
	m.mu.Lock("memory")
	defer m.mu.Unlock()
	place := len(m.waiting)
	for place > 0 && c.Rank.Precedes(m.waiting[place-1].Rank) {
		place--
	}
	if place == 0 && m.tryAdmitLocked(c) {
		return nil
	}
	m.Waits.Add(1)
	admission, ctx := new(queue.Future), c.ctx
	c.admission, m.waiting = admission, slices.Insert(m.waiting, place, c)
	stop := context.AfterFunc(ctx, func() { m.withdraw(admission, context.Cause(ctx)) })
	admission.OnComplete(func(error) { stop() })
	return admission
}

func (m *Memory) withdraw(admission *queue.Future, cause error) {
	m.mu.Lock("memory")
	place := slices.IndexFunc(m.waiting, func(c *Claim) bool { return c.admission == admission })
	if place < 0 {
		m.mu.Unlock()
		return
	}
	m.waiting = slices.Delete(m.waiting, place, place+1)
	m.admitWaitingAndUnlock()
	admission.Complete(cause)
}

func (m *Memory) tryAdmitLocked(c *Claim) bool {
	more := c.Scratch
	for i := range c.uses {
		if r := c.uses[i].replica; r.claims == 0 {
			more += r.datum.Shape.Size()
		}
	}
	if m.claimed+more > m.budget || m.alone != nil || c.needsAll && m.admitted > 0 {
		return false
	}
	m.claimed, m.admitted, c.needsTurn = m.claimed+more, m.admitted+1, c.Scratch > 0 || c.needsAll
	if c.needsAll {
		m.alone = c
	}
	for i := range c.uses {
		r := c.uses[i].replica
		if r.claims++; r.block == 0 {
			c.needsTurn = true
		} else if r.claims == 1 {
			r.leaveRing()
		}
	}
	return true
}

// release ends an admitted claim. What it has written counts as used after what it has read.
func (m *Memory) release(c *Claim) {
	m.mu.Lock("memory")
	m.claimed, m.used, m.admitted = m.claimed-c.Scratch, m.used-c.heldScratch, m.admitted-1
	for _, written := range [...]bool{false, true} {
		for i := range c.uses {
			if c.uses[i].writes == written {
				m.unclaimLocked(c.uses[i].replica)
			}
		}
	}
	c.heldScratch = 0
	m.admitWaitingAndUnlock()
}

func (m *Memory) unclaimLocked(r *replica) {
	if r.claims--; r.claims > 0 {
		return
	}
	if m.claimed -= r.datum.Shape.Size(); r.block != 0 {
		r.older, r.newer = m.idle.older, &m.idle
		r.older.newer, m.idle.older = r, r
	}
}

func (r *replica) leaveRing() {
	r.older.newer, r.newer.older = r.newer, r.older
	r.older, r.newer = nil, nil
}

func (m *Memory) admitWaitingAndUnlock() {
	var admissions []*queue.Future
	for len(m.waiting) > 0 && m.tryAdmitLocked(m.waiting[0]) {
		admissions = append(admissions, m.waiting[0].admission)
		m.waiting[0], m.waiting = nil, m.waiting[1:]
	}
	m.mu.Unlock()
	for _, admission := range admissions {
		admission.Complete(nil)
	}
}

// nextTurn returns the future after which the caller has its turn, and the one with which it must end that.
func (m *Memory) nextTurn() (after, turn *queue.Future) {
	m.mu.Lock("memory")
	defer m.mu.Unlock()
	after, m.lastTurn = m.lastTurn, new(queue.Future)
	return after, m.lastTurn
}

// A block is device memory that no replica has.
type block struct {
	address devices.Addr
	size    uint64
}

// takeBlockLocked is for an idle replica that is not valid, and that no transfer reads.
func (m *Memory) takeBlockLocked(r *replica) block {
	b := block{r.block, r.datum.Shape.Size()}
	r.leaveRing()
	r.block, m.used = 0, m.used-b.size
	return b
}

// discard frees the block of such a replica. It returns nil if there is none.
func (m *Memory) discard(r *replica) *queue.Future {
	m.mu.Lock("memory")
	hasBlock := r.block != 0
	if m.mu.Unlock(); !hasBlock {
		return nil
	}
	take := func() (b block) {
		m.mu.Lock("memory")
		defer m.mu.Unlock()
		if r.block != 0 { // or else it has been evicted meanwhile
			b = m.takeBlockLocked(r)
		}
		return b
	}
	after, turn := m.nextTurn()
	freed := new(queue.Future)
	m.device.Submit(queue.Issue(func(lane *queue.Lane) {
		if b := take(); b.address != 0 {
			lane.Free(b.address, b.size)
		}
	}), after).OnComplete(func(err error) {
		take() // without a stream the block is lost, as the datum's size may be about to change
		turn.Complete(nil)
		freed.Complete(err)
	})
	return freed
}
