package coherence

import (
	"context"
	"fmt"
	"slices"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/queue"
)

// A Claim is one task's hold on a device's memory. Begin it, Add its data, call Advance until that
// returns no future, and End it whatever the outcome. Its buffers serve again after that.
type Claim struct {
	Rank    Rank
	Scratch uint64 // bytes that the task will allocate itself

	ctx    context.Context
	memory *Memory
	uses   []use
	later  map[*replica]int // the indexes of the uses beyond the first few
	step   step
	wait   *queue.Future // what Advance has returned, if its failure matters

	admission   *queue.Future
	needsTurn   bool
	needsAll    bool // the driver has refused memory that the budget allowed
	heldScratch uint64
	room        *room
}

type use struct {
	replica       *replica
	reads, writes bool
}

type step uint8

const (
	stepAsk step = iota
	stepTakeTurn
	stepEvict
	stepAllocated
	stepFetch
	stepReady
)

// Begin starts a claim on m.
func (c *Claim) Begin(ctx context.Context, m *Memory, rank Rank) {
	*c = Claim{Rank: rank, ctx: ctx, memory: m, uses: c.uses[:0]}
}

// Add names a datum that is not empty.
func (c *Claim) Add(d *Datum, reads, writes bool) {
	r := &d.replicas[c.memory.device.Number]
	reads = reads || d.Shape.Packing != nil // a kernel needs its pointers
	if i := c.indexOf(r); i >= 0 {
		c.uses[i].reads, c.uses[i].writes = c.uses[i].reads || reads, c.uses[i].writes || writes
	} else {
		c.uses = append(c.uses, use{r, reads, writes})
	}
}

// indexOf returns the index of a replica's use, or -1 if the caller is to append one.
func (c *Claim) indexOf(r *replica) int {
	const searched = 32
	if i := slices.IndexFunc(c.uses[:min(len(c.uses), searched)], func(u use) bool { return u.replica == r }); i >= 0 || len(c.uses) < searched {
		return i
	} else if i, found := c.later[r]; found {
		return i
	} else if c.later == nil {
		c.later = map[*replica]int{}
	}
	c.later[r] = len(c.uses)
	return -1
}

// Address returns that of a datum of a claim which is ready.
func (c *Claim) Address(d *Datum) devices.Addr {
	return d.replicas[c.memory.device.Number].block + devices.Addr(d.Shape.Root)
}

// Advance goes as far as it can without waiting, as that of a queue.Op does. The lane, which may be nil, is on its device.
func (c *Claim) Advance(lane *queue.Lane) (*queue.Future, error) {
	for by := (carrier{c.memory.device, lane}); ; {
		var err error
		if c.wait != nil {
			_, err = c.wait.Poll()
			c.wait = nil
		}
		switch c.step {
		case stepAsk:
			if size := c.size(); size > c.memory.budget {
				return nil, fmt.Errorf("%w: the task needs %d bytes at once, and the budget is %d", devices.ErrOutOfMemory, size, c.memory.budget)
			}
			c.step = stepTakeTurn
			c.wait = c.memory.admit(c)
		case stepTakeTurn:
			if err != nil {
				c.step = stepAsk // it holds nothing
				return nil, err
			} else if c.step = stepFetch; c.needsTurn {
				c.step, c.room = stepEvict, new(room)
				c.wait, c.room.turn = c.memory.nextTurn()
			}
		case stepEvict:
			c.evict(by, err)
		case stepAllocated:
			if err = c.endAllocation(err); err != nil {
				return nil, err
			}
		case stepFetch:
			if err != nil {
				return nil, fmt.Errorf("copy registered data: %w", err)
			} else if c.wait = c.fetch(by); c.wait == nil {
				c.step = stepReady
				return nil, nil
			}
		}
		if c.wait != nil {
			if done, _ := c.wait.Poll(); !done {
				return c.wait, nil
			}
		}
	}
}

func (c *Claim) size() uint64 {
	size := c.Scratch
	for i := range c.uses {
		size += c.uses[i].replica.datum.Shape.Size()
	}
	return size
}

// fetch returns nil if all the data is there, or else the transfers that it has started or joined.
func (c *Claim) fetch(by carrier) *queue.Future {
	var transfers []*queue.Future
	for _, u := range c.uses {
		if transfer := u.replica.prepare(by, u.reads, u.writes); transfer != nil {
			transfers = append(transfers, transfer)
		}
	}
	if transfers == nil {
		return nil
	}
	return queue.Join(transfers...)
}

// An Outcome is what a task has done to the data that it may write.
type Outcome uint8

// The outcomes.
const (
	Untouched Outcome = iota
	Written
	Interrupted // the kernel has stopped, and what it has stored until then counts
	Faulted     // the device has failed, so another replica is better
)

// End gives the memory back. It does nothing to a claim that has not begun.
func (c *Claim) End(outcome Outcome) {
	for i := 0; i < len(c.uses) && c.step == stepReady; i++ {
		switch u := &c.uses[i]; {
		case !u.writes || outcome == Untouched:
		case outcome == Written, outcome == Interrupted && u.replica.isValid.Load():
			u.replica.written()
		default:
			u.replica.spoiled()
		}
	}
	if c.step != stepAsk {
		c.memory.release(c)
	}
	clear(c.uses)
	*c = Claim{uses: c.uses[:0]}
}
