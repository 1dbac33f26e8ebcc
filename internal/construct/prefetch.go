package construct

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// On a device that can mark a place in its queue, a region waits once. It issues its uploads,
// a mark, its kernel and the downloads that it expects to need, and then waits for all of them.
//
// Its new entries stay Filling meanwhile, unless another construct asks for one
// (see Entry.ReadyAfter). What it fetched reaches the host only from an entry that
// its release finds still Filling, for then no other construct has used that entry.
type prefetch struct {
	filled  *devices.Event // the mark after the uploads, or nil if the construct has waited for them
	outcome *queue.Future  // of filled, after a failure
	buffer  []byte
	fetched []fetch // by use
}

type fetch struct {
	span  mapping.Range
	bytes []byte
}

// maxPrefetched is the most that a region fetches before it knows that it must. Copying more
// than this a second time takes longer than waiting for the device a second time.
const maxPrefetched = 128 << 10

// markFill reports whether the kernel can follow the uploads with no wait between them.
func (c *Construct) markFill() bool {
	if c.directive != mapping.Region || !c.writesOnlyNewEntries || c.awaitsOthers || c.err != nil || c.Site != nil || c.Around != nil {
		return false
	}
	mark := c.lane.Mark()
	if mark == nil {
		return false
	}
	c.prefetch.filled = new(mark)
	for i := range c.uses {
		if u := &c.uses[i]; u.isNew {
			u.entry.ReadyAfter(c.prefetch.filled)
		}
	}
	return true
}

func (c *Construct) prefetchResults() {
	if !c.list.Types.Has(mapping.From) {
		return
	}
	p := &c.prefetch
	p.fetched = append(p.fetched, make([]fetch, len(c.uses))...)
	var total uint64
	for i := range c.list.Items {
		it, use := &c.list.Items[i], c.places[i].use
		if use == none || !c.uses[use].isNew || !mapping.CopiesOut(it.Type, true) {
			continue
		}
		if span, f := it.Moved(c.uses[use].entry), &p.fetched[use]; span.Size() > 0 {
			if f.span.Size() > 0 {
				span = span.Hull(f.span)
			}
			total, f.span = total+span.Size()-f.span.Size(), span
		}
	}
	if total > maxPrefetched {
		p.fetched = p.fetched[:0]
		return
	}
	if uint64(len(p.buffer)) < total {
		p.buffer = make([]byte, 2*total)
	}
	for i, room := 0, p.buffer; i < len(p.fetched); i++ {
		if f := &p.fetched[i]; f.span.Size() > 0 {
			f.bytes, room = room[:f.span.Size()], room[f.span.Size():]
			c.lane.Download(f.bytes, c.uses[i].entry.Translate(f.span.Begin), shadow.Mask{})
		}
	}
}

// deliverPrefetched copies an item back from what was fetched, and reports whether it could.
func (c *Construct) deliverPrefetched(item int) bool {
	use := c.places[item].use
	u := &c.uses[use]
	if !u.released.Early || !u.released.Last || c.prefetch.fetched[use].bytes == nil {
		return false
	}
	if f, span := &c.prefetch.fetched[use], c.list.Items[item].Moved(u.entry); span.Size() > 0 {
		c.lane.Deliver(u.entry.Bytes(span), f.bytes[span.Begin-f.span.Begin:][:span.Size()], u.entry.Mask(span.Begin))
	}
	return true
}

func (p *prefetch) clear() { p.filled, p.outcome, p.fetched = nil, nil, p.fetched[:0] }
