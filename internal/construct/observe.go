package construct

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// Each method here does one step of an observed construct, and reports it.

// isInspected reports whether an observer wants more than times: see event.Timer.
func (c *Construct) isInspected() bool { return c.Site != nil && !c.Site.IsOnlyTimed() }

// beginsTimed begins the directive before it has a list, if that is all the same to its observer.
func (c *Construct) beginsTimed() bool {
	if c.Site.IsOnlyTimed() {
		c.beginDirective()
	}
	return c.endDirective != nil
}

func (c *Construct) beginDirective() {
	c.Site.Action, c.Site.Table, c.Site.Info, c.Site.Unified = event.Action(c.directive), c.table, c.device.Info(), c.unified
	c.endDirective = c.Site.Begin(c.Site.NewEvent(event.Event{Kind: event.Directive, Items: c.observedItems()}))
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
	e := c.allocation(entry, host, origin)
	return c.Site.During(e, func() (err error) {
		_, e.Padding = mapping.Block(c.list.Items[item].Base, host)
		e.Device, err = c.allocateItem(item, entry, origin, e.IsExact)
		return err
	})
}

func (c *Construct) allocation(entry *mapping.Entry, host mapping.Range, origin *mapping.Origin) *event.Event {
	return c.Site.NewEvent(event.Event{Kind: event.Allocate, Name: origin.String(), Host: host, Size: host.Size(), Entry: entry})
}

// allocateBlockObserved is for the take step, which only a Timer sees.
func (c *Construct) allocateBlockObserved(entry *mapping.Entry, base mapping.HostAddr, r mapping.Range, label uintptr, origin *mapping.Origin) (devices.Addr, error) {
	end := c.Site.Begin(c.allocation(entry, r, origin))
	first, err := c.allocateBlock(base, r, label, origin, false)
	end(err)
	return first, err
}

// transferObserved waits for the transfer, so that observers see its result, unless they only time it.
func (c *Construct) transferObserved(e *event.Event, issue func()) {
	if e.Size = e.Host.Size(); !c.Site.Info.Immediate && !c.isInspected() {
		c.endTransfers = c.Site.Begin(e)
		issue()
		return
	}
	_ = c.Site.During(e, func() error {
		issue()
		return c.lane.Await()
	})
}

func (c *Construct) issueObserved(u *update) {
	entry := c.uses[u.use].entry
	if u.kind < attach {
		c.transferEntryObserved(u.kind, entry, u.span, u.label)
	} else if c.issueUpdate(u) && c.isInspected() {
		c.Site.Note(&event.Event{
			Kind: event.Attach, Name: entry.Origin().String(), Host: u.span, Device: entry.Translate(u.span.Begin), Size: u.span.Size(), Entry: entry,
		})
	}
}

func (c *Construct) transferEntryObserved(kind updateKind, entry *mapping.Entry, span mapping.Range, label uintptr) {
	e := c.Site.NewEvent(event.Event{Kind: event.Upload, Name: c.name(label, span), Host: span, Device: entry.Translate(span.Begin), Entry: entry})
	if kind == download {
		e.Kind = event.Download
	}
	c.transferObserved(e, func() { c.transfer(kind, entry, span, label) })
}

func (c *Construct) retireObserved(u *use) {
	entry, host := u.entry, u.entry.Range()
	e := c.Site.NewEvent(event.Event{
		Kind: event.Free, Name: entry.Origin().String(), Host: host, Device: entry.Translate(host.Begin), Size: host.Size(), Entry: entry,
	})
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
	c.endKernel = c.Site.Begin(c.Site.NewEvent(event.Event{Kind: event.Kernel, Name: c.Kernel.Name(), Launch: &c.Launch}))
}

// endEvent calls the function that ends an event, if that event has begun.
func (c *Construct) endEvent(event *func(error)) {
	if end := *event; end != nil {
		*event = nil
		end(c.err)
	}
}
