package construct

import (
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// Each method here does one step of an observed construct, and reports it.

// isInspected reports whether an observer wants more than times: see event.Timer.
func (c *Construct) isInspected() bool { return c.Site != nil && !c.Site.IsOnlyTimed() }

func (c *Construct) beginDirective() {
	c.Site.Action, c.Site.Table, c.Site.Info, c.Site.Unified = event.Action(c.directive), c.table, c.device.Info(), c.unified
	c.endDirective = c.Site.Begin(&event.Event{Kind: event.Directive, Items: c.observedItems()})
}

func (c *Construct) observedItems() []event.Item {
	if !c.isInspected() {
		return nil
	}
	items := make([]event.Item, 0, len(c.places))
	for i := range c.places {
		it := &c.list.Items[i]
		if it.Type.Has(mapping.BasePointer) {
			continue
		}
		item := event.Item{Name: c.name(it.Label, it.Range), Base: it.Base, Host: it.Range, Type: it.Type}
		if use := c.places[i].use; use != none {
			u := &c.uses[use]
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
	if c.err == nil && c.isInspected() {
		e := &event.Event{Kind: kind, Items: c.observedItems()}
		if kind == event.Mapped {
			c.Site.Items = e.Items
		}
		c.Site.Note(e)
	}
}

func (c *Construct) allocateObserved(item int, entry *mapping.Entry, origin *mapping.Origin) error {
	host := c.list.Items[item].Range
	e := &event.Event{Kind: event.Allocate, Name: origin.String(), Host: host, Size: host.Size(), Entry: entry}
	return c.Site.During(e, func() (err error) {
		_, e.Padding = mapping.Block(c.list.Items[item].Base, host)
		e.Device, err = c.allocateItem(item, entry, origin, e.IsExact)
		return err
	})
}

// transferObserved waits for the transfer, so that observers see its result, unless they only time it.
func (c *Construct) transferObserved(e *event.Event, issue func()) {
	if e.Size = e.Host.Size(); !c.Site.Info.Immediate && !c.isInspected() {
		c.endsOfTransfers = append(c.endsOfTransfers, c.Site.Begin(e))
		issue()
		return
	}
	_ = c.Site.During(e, func() error {
		issue()
		return c.lane.Await()
	})
}

// endTransfers reports the end of those that were not waited for, once the lane is idle.
func (c *Construct) endTransfers(err error) {
	ends := c.endsOfTransfers
	c.endsOfTransfers = nil // an observer may panic
	for _, end := range ends {
		end(err)
	}
}

func (c *Construct) issueObserved(u *update) {
	entry := c.uses[u.use].entry
	e := &event.Event{Host: u.span, Device: entry.Translate(u.span.Begin), Entry: entry}
	if u.kind >= attach {
		if e.Kind, e.Name, e.Size = event.Attach, entry.Origin().String(), u.span.Size(); c.issueUpdate(u) {
			c.Site.Note(e)
		}
		return
	}
	if e.Kind, e.Name = event.Upload, c.name(u.label, u.span); u.kind == download {
		e.Kind = event.Download
	}
	c.transferObserved(e, func() { c.issueUpdate(u) })
}

func (c *Construct) retireObserved(u *use) {
	entry, host := u.entry, u.entry.Range()
	e := &event.Event{
		Kind: event.Free, Name: entry.Origin().String(), Host: host, Device: entry.Translate(host.Begin), Size: host.Size(), Entry: entry,
	}
	site := c.Site
	if entry.Storage() != mapping.Allocated || e.Device == 0 {
		site = nil
	}
	_ = site.During(e, func() error {
		c.retireEntry(u)
		return nil
	})
}

func (c *Construct) beginKernel() {
	c.endKernel = c.Site.Begin(&event.Event{Kind: event.Kernel, Name: c.Kernel.Name(), Launch: &c.Launch})
}

// endEvent calls the function that ends an event, if that event has begun.
func (c *Construct) endEvent(event *func(error)) {
	if end := *event; end != nil {
		*event = nil
		end(c.err)
	}
}
