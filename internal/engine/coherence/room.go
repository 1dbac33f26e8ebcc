package coherence

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/queue"
)

// room is the work of a claim's turn: to evict, and then to free and allocate in one job.
type room struct {
	turn    *queue.Future
	evicted []block
	missing []*replica
	blocks  []devices.Addr // of the first of those
	// shortfall is how much to evict whatever the budget says, as the driver has refused that much.
	shortfall uint64

	isIssued          bool
	refusal, writeErr error
}

// evict takes blocks from the least recently used replicas until there is room. It is called again after each write-back.
func (c *Claim) evict(by carrier, writeErr error) {
	m, room := c.memory, c.room
	m.mu.Lock("memory")
	need := c.Scratch - c.heldScratch
	room.missing = room.missing[:0]
	for i := range c.uses {
		if r := c.uses[i].replica; r.block == 0 {
			need, room.missing = need+r.datum.Shape.Size(), append(room.missing, r)
		}
	}
	for writeErr == nil && (m.used+need > m.budget || room.shortfall > 0) && m.idle.newer != &m.idle {
		oldest := m.idle.newer
		var start func(carrier)
		if c.wait, start = oldest.giveUp(); c.wait != nil {
			if m.mu.Unlock(); start != nil {
				start(by)
			}
			return
		}
		b := m.takeBlockLocked(oldest)
		room.evicted, room.shortfall = append(room.evicted, b), room.shortfall-min(b.size, room.shortfall)
		m.Evictions.Add(1)
	}
	m.used, c.heldScratch = m.used+c.Scratch-c.heldScratch, c.Scratch
	m.mu.Unlock()

	if writeErr != nil { // the blocks that have been taken must still be freed
		room.writeErr, room.missing = fmt.Errorf("write data back to make room: %w", writeErr), nil
	}
	if c.step = stepAllocated; len(room.evicted)+len(room.missing) > 0 {
		c.wait = by.submit(m.device, room)
	}
}

// Advance implements queue.Op.
func (room *room) Advance(lane *queue.Lane) (*queue.Future, error) {
	if !room.isIssued {
		room.isIssued = true
		for _, b := range room.evicted {
			lane.Free(b.address, b.size)
		}
		for _, r := range room.missing {
			block, err := lane.AllocStaggered(r.datum.Shape.Size(), offload.StaggerStep)
			if room.refusal = err; err != nil {
				break
			}
			room.blocks = append(room.blocks, block)
		}
	}
	return lane.Sync()
}

// endAllocation gives the replicas their blocks, and chooses the next step. A device may have less
// than its budget, or have none: the claim then evicts more, and at last asks for all of the device.
func (c *Claim) endAllocation(err error) error {
	m, room := c.memory, c.room
	m.mu.Lock("memory")
	for i, block := range room.blocks {
		room.missing[i].block, m.used = block, m.used+room.missing[i].datum.Shape.Size()
	}
	err = cmp.Or(room.writeErr, err)
	isFull := err == nil && errors.Is(room.refusal, devices.ErrOutOfMemory)
	if isFull && m.idle.newer != &m.idle {
		refused := room.missing[len(room.blocks)].datum.Shape.Size()
		m.mu.Unlock()
		room.evicted, room.blocks, room.isIssued, room.refusal, room.shortfall = nil, nil, false, nil, refused
		c.step = stepEvict
		return nil
	}
	mayGetMore := isFull && !c.needsAll
	if m.alone == c {
		m.alone = nil
	}
	m.admitWaitingAndUnlock()
	room.turn.Complete(nil)
	if c.step, c.room = stepFetch, nil; mayGetMore {
		m.release(c)
		c.step, c.needsAll = stepAsk, true
	} else if err == nil && room.refusal != nil {
		err = fmt.Errorf("allocate registered data: %w", room.refusal)
	}
	return err
}
