package construct

import (
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/mapping"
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
func (c *Construct) planCopy(it *mapping.Item, use int32, kind updateKind) {
	u := &c.uses[use]
	span := it.Moved(u.entry)
	if span.Size() == 0 || c.err != nil && u.entry.Err() != nil {
		return
	}
	if u.lastUpdate != none {
		if last := &c.updates[u.lastUpdate]; last.kind == kind && span.Begin <= last.span.End && last.span.Begin <= span.End {
			last.span = span.Hull(last.span)
			return
		}
	}
	c.plan(kind, use, span, 0, it.Label)
}

func (c *Construct) plan(kind updateKind, use int32, span mapping.Range, value uint64, label uintptr) {
	c.uses[use].lastUpdate = int32(len(c.updates))
	u := raw.Extend(&c.updates)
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
	if c.Site != nil {
		c.issueObserved(u)
	} else {
		c.issueUpdate(u)
	}
}

// issueUpdate reports whether there was anything to do.
func (c *Construct) issueUpdate(u *update) (issued bool) {
	switch e := c.uses[u.use].entry; {
	case u.kind < attach:
		c.transfer(u.kind, e, u.span, u.label)
	case !e.Attach(u.span.Begin, u.value) && u.kind == attachIfChanged:
		return false
	default:
		if c.lane.Store(e.Translate(u.span.Begin), u.value); c.lane.Err() != nil {
			c.blame(u.kind, u.span, u.label)
		}
	}
	return true
}

func (c *Construct) transfer(kind updateKind, e *mapping.Entry, span mapping.Range, label uintptr) {
	if c.issueTransfer(kind, e, span); c.lane.Err() != nil {
		c.blame(kind, span, label)
	}
}

func (c *Construct) issueTransfer(kind updateKind, e *mapping.Entry, span mapping.Range) {
	if kind == upload {
		c.lane.Upload(e.Translate(span.Begin), e.Bytes(span), e.Mask(span.Begin))
	} else {
		c.lane.Download(e.Bytes(span), e.Translate(span.Begin), e.Mask(span.Begin))
	}
}

// blame gives the lane's failure to an update, unless it came earlier.
func (c *Construct) blame(kind updateKind, span mapping.Range, label uintptr) {
	if c.err == nil {
		_ = c.failOn(label, span, actions[kind], c.lane.Err())
	}
}
