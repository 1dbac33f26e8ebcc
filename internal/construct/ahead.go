package construct

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// A region on an asynchronous device runs ahead: it issues its uploads, its kernel
// and the downloads that it expects to need, and waits once for all of them.
//
// Its new entries stay Filling meanwhile, unless another construct asks for one
// (see Entry.ReadyAfter). What it fetched reaches the host only from an entry that
// its release finds still Filling, for then no other construct has used that entry.
type ahead struct {
	filled  *devices.Event // follows the uploads; nil unless the region runs ahead
	outcome *queue.Future  // of filled, after a failure
	buffer  []byte
	fetched []fetch // by use
}

type fetch struct {
	span  mapping.Range
	bytes []byte
}

// maxAhead is the most that a region fetches ahead. Copying more than this a second
// time takes longer than waiting for the device a second time.
const maxAhead = 128 << 10

func (c *Construct) runsAhead() bool {
	if c.kind != Region || c.CallerRuns || !c.alone || c.unready || c.err != nil || c.site != nil {
		return false
	}
	mark := c.lane.Mark()
	if mark == nil {
		return false
	}
	c.ahead.filled = new(mark)
	for i := range c.uses {
		if u := &c.uses[i]; u.isNew {
			u.entry.ReadyAfter(c.ahead.filled)
		}
	}
	return true
}

func (c *Construct) fetchAhead() {
	if !c.types.Has(mapping.From) {
		return
	}
	a := &c.ahead
	a.fetched = append(a.fetched, make([]fetch, len(c.uses))...)
	var total uint64
	for i := range c.items {
		it := &c.items[i]
		if it.use == none || it.loose() || !it.typ.Has(mapping.From) {
			continue
		}
		if u, f := &c.uses[it.use], &a.fetched[it.use]; u.isNew && u.entry.Storage() == mapping.Allocated {
			span := it.span.Intersect(u.entry.Range())
			if f.span.Size() > 0 {
				span = span.Hull(f.span)
			}
			total, f.span = total+span.Size()-f.span.Size(), span
		}
	}
	if total > maxAhead {
		a.fetched = a.fetched[:0]
		return
	}
	if uint64(len(a.buffer)) < total {
		a.buffer = make([]byte, 2*total)
	}
	for i, room := 0, a.buffer; i < len(a.fetched); i++ {
		if f := &a.fetched[i]; f.span.Size() > 0 {
			f.bytes, room = room[:f.span.Size()], room[f.span.Size():]
			c.lane.Download(f.bytes, c.uses[i].entry.Translate(f.span.Begin), shadow.Mask{})
		}
	}
}

// blame tells a failed upload, which fails the new entries, from a failed kernel, which does not.
func (c *Construct) blame() *queue.Future {
	done, err := c.ahead.outcome.Poll()
	if !done {
		return c.ahead.outcome
	}
	if err != nil {
		c.err = &Error{Action: actions[upload], Err: err}
	}
	c.announce(mapping.Ready, err != nil)
	c.goTo(stepRelease)
	return nil
}

// deliver copies an item back from what was fetched ahead, and reports whether it could.
func (c *Construct) deliver(it *item) bool {
	u := &c.uses[it.use]
	if len(c.ahead.fetched) == 0 || !u.released.Early || !u.released.Last || it.loose() || c.ahead.fetched[it.use].bytes == nil {
		return false
	}
	f, span := &c.ahead.fetched[it.use], it.span.Intersect(u.entry.Range())
	c.lane.Deliver(u.entry.Bytes(span), f.bytes[span.Begin-f.span.Begin:][:span.Size()], u.entry.Mask(span.Begin))
	return true
}

// catchUp ends the running ahead, once the references have been released.
func (c *Construct) catchUp() {
	c.announce(mapping.Ready, false)
	c.ahead.filled, c.ahead.outcome, c.ahead.fetched = nil, nil, c.ahead.fetched[:0]
}
