package construct

import (
	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// An update is one planned change to an entry's contents, on either side.
type update struct {
	span  mapping.Range
	value uint64 // of an attachment
	label uintptr
	use   int32
	kind  updateKind
}

type updateKind uint8

const (
	upload updateKind = iota
	download
	attach
	attachIfChanged
)

var actions = [...]string{
	upload: "copy to the device", download: "copy to the host",
	attach: "attach", attachIfChanged: "attach",
}

// planCopy plans the transfer of the part of an item that is mapped. It joins the
// entry's previous transfer if they touch, as a struct's members often do.
func (c *Construct) planCopy(it *item, kind updateKind) {
	u := &c.uses[it.use]
	if it.loose() || u.entry.Storage() == mapping.Shared || u.entry.Err() != nil {
		return
	}
	span := it.span.Intersect(u.entry.Range())
	if u.lastUpdate != none {
		if last := &c.updates[u.lastUpdate]; last.kind == kind && span.Begin <= last.span.End && last.span.Begin <= span.End {
			last.span = span.Hull(last.span)
			return
		}
	}
	c.plan(kind, it.use, span, 0, it.label)
}

func (c *Construct) plan(kind updateKind, use int32, span mapping.Range, value uint64, label uintptr) {
	c.uses[use].lastUpdate = int32(len(c.updates))
	u := extend(&c.updates)
	u.kind, u.use, u.span, u.value, u.label = kind, use, span, value, label
}

func (c *Construct) clearUpdates() {
	for i := range c.updates {
		u := &c.uses[c.updates[i].use]
		u.lastUpdate, u.turn = none, turnUnasked
	}
	c.updates = c.updates[:0]
}

// issue puts an update on the lane. The construct has the entry's turn or is filling it.
func (c *Construct) issue(u *update) {
	if c.site != nil && u.kind <= download {
		c.issueObserved(u)
	} else {
		c.issueUpdate(u)
	}
}

func (c *Construct) issueUpdate(u *update) {
	switch e := c.uses[u.use].entry; u.kind {
	case upload:
		c.lane.Upload(e.Translate(u.span.Begin), e.Bytes(u.span), e.Mask(u.span.Begin))
	case download:
		c.lane.Download(e.Bytes(u.span), e.Translate(u.span.Begin), e.Mask(u.span.Begin))
	case attach, attachIfChanged:
		if e.Attach(u.span.Begin, u.value) || u.kind == attach {
			c.lane.Store(e.Translate(u.span.Begin), u.value)
		}
	}
	if err := c.lane.Err(); err != nil && c.err == nil {
		_ = c.failOn(u.label, u.span, actions[u.kind], err)
	}
}

// turn is where a use stands with its entry's turn.
type turn uint8

const (
	turnUnasked turn = iota
	turnHeld
	turnBusy // another construct has it: these updates go through the entry's actor
	turnOver
)

// ordering is the progress of runUpdates.
type ordering struct {
	issued  bool // a batch is on the lane, and the turns that it needs are held
	anyBusy bool
	failed  bool
	next    int // the first update whose use may still be busy
	request *actors.Update
	service probe.Span // of a turn that an actor has handed over
}

// maxBrief is the most bytes that an entry's actor copies for another thread:
// about as long as it would take that thread to wake up and do it.
const maxBrief = 256 << 10

// runUpdates carries out the planned updates. Those whose entries are quiet go
// as one batch. Then it asks the actor of each busy entry in turn, holding nothing.
func (c *Construct) runUpdates() (wait *queue.Future, failed bool) {
	if len(c.updates) == 0 {
		return c.sync("attach") // a pointer in private storage needs no update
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
			if u.turn = turnHeld; !u.entry.TryTurn() {
				u.turn, c.ordering.anyBusy = turnBusy, true
			}
		}
		if u.turn == turnHeld {
			c.issue(&c.updates[i])
		}
	}
	c.ordering.issued = true
}

// endBatch waits for the lane, which restores the shadows, and gives up the turns.
func (c *Construct) endBatch() *queue.Future {
	wait, failed := c.sync("copy")
	if wait != nil {
		return wait
	}
	c.ordering.issued, c.ordering.failed = false, c.ordering.failed || failed
	for i := c.ordering.next; i < len(c.updates); i++ {
		if u := &c.uses[c.updates[i].use]; u.turn == turnHeld {
			c.ordering.service.End(probe.EntryService, u.entry.Origin().String())
			u.turn, c.ordering.service = turnOver, 0
			c.device.EndTurn(u.entry)
		}
	}
	return nil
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
	if bytes <= maxBrief && c.device.Info().Immediate && c.site == nil {
		request.Brief = c.issueBusy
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
	if _, err := o.request.Answered.Poll(); err != nil {
		o.failed = true
		_ = c.failOn(u.label, u.entry.Range(), "copy", err)
	}
	if u.turn = turnOver; !o.request.Made {
		u.turn, o.service = turnHeld, probe.Begin()
		c.issueBusy()
	}
	o.request, o.issued = nil, true
}
