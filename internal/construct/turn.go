package construct

import (
	"unsafe"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/share"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// turn is where a use stands with its entry's turn.
type turn uint8

const (
	turnUnasked turn = iota
	turnHeld
	turnShared // with updates of other bytes
	turnBusy   // another construct has it: these updates go through the entry's actor
	turnOver
)

// ordering is the progress of runUpdates.
type ordering struct {
	issued  bool // a batch is on the lane, and the turns that it needs are held
	anyBusy bool
	failed  bool
	next    int // the first update whose use may still be busy
	request *actors.Update
	service probe.Span  // of a turn that an actor has handed over
	claim   share.Claim // of movesAtOnce
}

// maxBrief is the most bytes that an entry's actor copies for another thread:
// about as long as it would take that thread to wake up and do it.
const maxBrief = 256 << 10

// runUpdates carries out the planned updates. Those whose entries are quiet go
// as one batch. Then it asks the actor of each busy entry in turn, holding nothing.
func (c *Construct) runUpdates() (wait *queue.Future, failed bool) {
	if len(c.updates) == 0 {
		return c.sync("copy") // some copies need no plan, and nor does a pointer in private storage
	}
	o := &c.ordering
	if !o.issued && o.request == nil {
		c.issueQuiet()
	}
	for {
		if o.request != nil {
			c.takeAnswer()
		}
		if wait = c.endBatch(); wait != nil {
			return wait, false
		}
		for o.anyBusy && o.next < len(c.updates) && c.uses[c.updates[o.next].use].turn != turnBusy {
			o.next++
		}
		if !o.anyBusy || o.next == len(c.updates) {
			failed = o.failed
			o.anyBusy, o.failed, o.next = false, false, 0
			c.clearUpdates()
			return nil, failed
		}
		// From here on the actor may be using the construct.
		if answered := c.askActor(); !hasEnded(answered) {
			return answered, false
		}
	}
}

func hasEnded(f *queue.Future) bool {
	done, _ := f.Poll()
	return done
}

func (c *Construct) issueQuiet() {
	for i := range c.updates {
		u := &c.uses[c.updates[i].use]
		if u.turn == turnUnasked {
			c.askTurn(i)
		}
		if u.turn == turnHeld || u.turn == turnShared {
			c.issue(&c.updates[i])
		}
	}
	c.ordering.issued = true
}

// movesAtOnce makes an Update's copy on an immediate device if that needs no message, and reports whether it has.
func (c *Construct) movesAtOnce(e *mapping.Entry, it *mapping.Item) bool {
	span, kind, claim := it.Moved(e), upload, &c.ordering.claim
	if mapping.CopiesIn(it.Type, true) == mapping.CopiesOut(it.Type, true) || span.Size() == 0 {
		return false
	} else if mapping.CopiesOut(it.Type, true) {
		kind = download
	}
	hasTurn := e.TryTurn()
	if !hasTurn {
		claim.Owner, claim.Begin, claim.End = unsafe.Pointer(c.lane), uint64(span.Begin), uint64(span.End)
		if !c.device.ShareTurn(e, claim) {
			return false
		}
	}
	if c.issueTransfer(kind, e, span); hasTurn {
		c.device.EndTurn(e)
	} else {
		claim.Leave()
	}
	if c.lane.Err() != nil {
		c.blame(kind, span, it.Label)
	}
	return true
}

// askTurn takes what it can without a message, for the use whose first update is given.
func (c *Construct) askTurn(first int) {
	u := &c.uses[c.updates[first].use]
	switch {
	case u.entry.TryTurn():
		u.turn = turnHeld
	case c.setClaim(first) && c.device.ShareTurn(u.entry, u.claim):
		u.turn = turnShared
	default:
		u.turn, c.ordering.anyBusy = turnBusy, true
	}
}

// setClaim makes a use's claim cover its updates, of which the first is given. It returns false if one attaches a pointer.
func (c *Construct) setClaim(first int) bool {
	index, hull := c.updates[first].use, c.updates[first].span
	u := &c.uses[index]
	for i := first; i <= int(u.lastUpdate); i++ {
		if next := &c.updates[i]; next.use == index {
			if hull = hull.Hull(next.span); next.kind >= attach {
				return false
			}
		}
	}
	if u.claim == nil {
		u.claim = new(share.Claim)
	}
	u.claim.Owner, u.claim.Begin, u.claim.End = unsafe.Pointer(c.lane), uint64(hull.Begin), uint64(hull.End)
	return true
}

// endBatch waits for the lane, which restores the shadows, and gives up the turns.
func (c *Construct) endBatch() *queue.Future {
	wait, failed := c.sync("copy")
	if wait != nil {
		return wait
	}
	c.ordering.issued, c.ordering.failed = false, c.ordering.failed || failed
	c.endTurns()
	return nil
}

func (c *Construct) endTurns() {
	for i, rest := 0, c.updates[c.ordering.next:]; i < len(rest); i++ {
		if u := &c.uses[rest[i].use]; u.turn == turnHeld {
			if u.turn = turnOver; c.ordering.service != 0 {
				c.ordering.service.End(probe.EntryService, u.entry.Origin().String())
				c.ordering.service = 0
			}
			c.device.EndTurn(u.entry)
		} else if u.turn == turnShared {
			u.turn = turnOver
			u.claim.Leave()
		}
	}
}

// abandonUpdates drops what is planned, and gives up the turns. The lane must be idle.
func (c *Construct) abandonUpdates() {
	c.endTurns()
	c.clearUpdates()
	c.ordering = ordering{}
}

func (c *Construct) askActor() *queue.Future {
	o := &c.ordering
	index, bytes := c.updates[o.next].use, uint64(0)
	for _, u := range c.updates[o.next:] {
		if u.use == index {
			bytes += u.span.Size()
		}
	}
	request := new(actors.Update)
	// Observers are called on the construct's own thread.
	if bytes <= maxBrief && c.device.Info().Immediate && c.Site == nil {
		request.Brief = c.issueBusy
	}
	if c.setClaim(o.next) {
		request.Claim = c.uses[index].claim
	}
	o.request = request
	c.device.Order(c.uses[index].entry, request)
	return &request.Answered
}

// issueBusy issues all the updates of the use that askActor asked for.
func (c *Construct) issueBusy() {
	rest := c.updates[c.ordering.next:]
	for i := range rest {
		if rest[i].use == rest[0].use {
			c.issue(&rest[i])
		}
	}
}

func (c *Construct) takeAnswer() {
	o := &c.ordering
	u := &c.uses[c.updates[o.next].use]
	if u.turn = turnOver; o.request.Claim != nil && u.claim.IsSeated() {
		u.turn = turnShared
		c.issueBusy()
	} else if !o.request.Made {
		u.turn, o.service = turnHeld, probe.Begin()
		c.issueBusy()
	}
	if _, err := o.request.Answered.Poll(); err != nil {
		o.failed = true
		_ = c.failOn(u.label, u.entry.Range(), "copy", err)
	}
	o.request, o.issued = nil, true
}
