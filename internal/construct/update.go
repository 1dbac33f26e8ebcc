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
func (c *Construct) planCopy(item int, kind updateKind) {
	it, use := &c.list.Items[item], c.places[item].use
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
	switch e := c.uses[u.use].entry; u.kind {
	case upload:
		c.lane.Upload(e.Translate(u.span.Begin), e.Bytes(u.span), e.Mask(u.span.Begin))
	case download:
		c.lane.Download(e.Bytes(u.span), e.Translate(u.span.Begin), e.Mask(u.span.Begin))
	case attach, attachIfChanged:
		if !e.Attach(u.span.Begin, u.value) && u.kind == attachIfChanged {
			return false
		}
		c.lane.Store(e.Translate(u.span.Begin), u.value)
	}
	if err := c.lane.Err(); err != nil && c.err == nil {
		_ = c.failOn(u.label, u.span, actions[u.kind], err)
	}
	return true
}
