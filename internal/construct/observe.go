package construct

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// Each method here does one step of an observed construct, and reports it.

// Observe reports the start of a construct whose items have been added, and makes
// it report all else to site. The construct reports its own end.
func (c *Construct) Observe(site *event.Site) {
	site.Action, site.Table, site.Info = event.Action(c.kind), c.table, c.device.Info()
	c.site, site.Unified = site, c.unified
	c.endDirective = site.Begin(&event.Event{Kind: event.Directive, Items: c.observedItems()})
}

func (c *Construct) observedItems() []event.Item {
	items := make([]event.Item, 0, len(c.items))
	for i := range c.items {
		it := &c.items[i]
		if it.typ.Has(pointerHalf) {
			continue
		}
		item := event.Item{Name: c.name(it.label, it.span), Base: it.base, Host: it.span, Type: it.typ & CompilerBits}
		if it.use != none {
			u := &c.uses[it.use]
			item.Entry, item.State, item.New, item.Last = u.entry, u.entry.State(), u.isNew, u.released.Last
		}
		items = append(items, item)
	}
	return items
}

func (c *Construct) name(label uintptr, r mapping.Range) string {
	return c.source.Origin(label, r).String()
}

func (c *Construct) noteItems(kind event.Kind) {
	if c.err == nil {
		e := &event.Event{Kind: kind, Items: c.observedItems()}
		if kind == event.Mapped {
			c.site.Items = e.Items
		}
		c.site.Note(e)
	}
}

func (c *Construct) allocateObserved(it *item, origin *mapping.Origin) (devices.Addr, error) {
	e := &event.Event{Kind: event.Allocate, Name: origin.String(), Host: it.span, Size: it.span.Size()}
	if it.use != none {
		e.Entry = c.uses[it.use].entry
	}
	err := c.site.During(e, func() (err error) {
		e.Device, err = c.allocateBlock(it, origin)
		return err
	})
	return e.Device, err
}

// transferObserved waits for the transfer, so that observers see its time and its result.
func (c *Construct) transferObserved(e *event.Event, issue func()) {
	e.Size = e.Host.Size()
	_ = c.site.During(e, func() error {
		issue()
		return c.lane.Await()
	})
}

func (c *Construct) issueObserved(u *update) {
	entry, kind := c.uses[u.use].entry, event.Upload
	if u.kind == download {
		kind = event.Download
	}
	e := &event.Event{Kind: kind, Name: c.name(u.label, u.span), Host: u.span, Device: entry.Translate(u.span.Begin), Entry: entry}
	c.transferObserved(e, func() { c.issueUpdate(u) })
}

func (c *Construct) retireObserved(entry *mapping.Entry) {
	host := entry.Range()
	e := &event.Event{
		Kind: event.Free, Name: entry.Origin().String(), Host: host, Device: entry.Translate(host.Begin), Size: host.Size(), Entry: entry,
	}
	site := c.site
	if entry.Storage() != mapping.Allocated || e.Device == 0 {
		site = nil
	}
	_ = site.During(e, func() error {
		c.device.Retire(entry, c.lane)
		return nil
	})
}

func (c *Construct) beginKernel() {
	c.endKernel = c.site.Begin(&event.Event{Kind: event.Kernel, Name: c.Kernel.Name(), Launch: &c.Launch})
}

// end calls the function that ends an event, if that event has begun.
func (c *Construct) end(event *func(error)) {
	if end := *event; end != nil {
		*event = nil
		end(c.err)
	}
}
