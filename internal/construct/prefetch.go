package construct

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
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
	box     *devices.Event // the last of those
	outcome *queue.Future  // of filled, after a failure
	buffer  []byte
	fetched [][]byte // by use, its results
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
	// Entries may still refer to the last box, so it is never written again. A driver's marks are often the same value.
	if p := &c.prefetch; p.box == nil || raw.Boxed(p.box) != raw.Boxed(&mark) {
		p.box = new(mark)
	}
	c.prefetch.filled = c.prefetch.box
	for i := range c.uses {
		if u := &c.uses[i]; u.isNew {
			u.entry.ReadyAfter(c.prefetch.filled)
		}
	}
	return true
}

func (c *Construct) prefetchResults() {
	for i := 0; c.hasList && c.list.Types.Has(mapping.From) && i < len(c.places); i++ {
		if it, use := &c.list.Items[i], c.places[i].use; use != none && mapping.CopiesOut(it.Type, true) {
			if u, span := &c.uses[use], it.Moved(c.uses[use].entry); u.results.Size() == 0 {
				u.results = span
			} else if span.Size() > 0 {
				u.results = span.Hull(u.results)
			}
		}
	}
	var total uint64
	for i := range c.uses {
		if c.uses[i].isNew {
			total += c.uses[i].results.Size()
		}
	}
	if total == 0 || total > maxPrefetched {
		return
	}
	p := &c.prefetch
	if uint64(len(p.buffer)) < total {
		p.buffer = make([]byte, 2*total)
	}
	for i, room := 0, p.buffer; i < len(c.uses); i++ {
		u, fetched := &c.uses[i], raw.Extend(&p.fetched)
		if *fetched = nil; u.isNew && u.results.Size() > 0 {
			*fetched, room = room[:u.results.Size()], room[u.results.Size():]
			c.lane.Download(*fetched, u.entry.Translate(u.results.Begin), shadow.Mask{})
		}
	}
}

// deliverPrefetched copies some of a use's results back from what was fetched, and reports whether it could.
func (c *Construct) deliverPrefetched(use int32, span mapping.Range) bool {
	u := &c.uses[use]
	if !u.released.Early || !u.released.Last || c.prefetch.fetched[use] == nil {
		return false
	}
	if span.Size() > 0 {
		c.lane.Deliver(u.entry.Bytes(span), c.prefetch.fetched[use][span.Begin-u.results.Begin:][:span.Size()], u.entry.Mask(span.Begin))
	}
	return true
}

func (p *prefetch) clear() { p.filled, p.outcome, p.fetched = nil, nil, p.fetched[:0] }
