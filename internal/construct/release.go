package construct

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// release takes the construct's references, and plans the copies back.
func (c *Construct) release() {
	if !c.hasList {
		if c.matchJoined(); c.err != nil {
			c.goTo(stepUnwind)
			return
		}
	}
	types := c.list.Types
	mayCopy, copiesAnyway := mapping.CopiesOut(types, true), mapping.CopiesOut(types, false)
	// The pins stay for a copy that always asks for, and for an ExitData to be undone.
	// Observers, too, may read the storage of an entry that has just been released.
	keepPins := copiesAnyway || mayCopy && c.directive == mapping.ExitData || c.Site != nil
	for i := 0; mayCopy && i < len(c.places); i++ {
		if use := c.places[i].use; use != none && mapping.CopiesOut(c.list.Items[i].Type, true) {
			c.uses[use].mayCopyOut = true
		}
	}
	anyLast := false
	for i := range c.uses {
		u := &c.uses[i]
		refs := u.held | u.drop
		if keepPins {
			refs &^= mapping.Pin
		}
		if u.mayCopyOut || keepPins {
			u.released = u.entry.Drain(refs)
		} else {
			u.released = u.entry.Release(refs)
		}
		u.held = mapping.Pin &^ u.released.Taken
		anyLast = anyLast || u.released.Last
	}
	if c.Site != nil {
		c.noteItems(event.Unmapped)
	}
	for i := 0; mapping.CopiesOut(types, anyLast) && i < len(c.places); i++ {
		use := c.places[i].use
		if use != none && mapping.CopiesOut(c.list.Items[i].Type, c.uses[use].released.Last) && !c.deliverPrefetched(i) {
			c.planCopy(i, download)
		}
	}
	if c.prefetch.filled != nil {
		c.announce(mapping.Ready)
		c.prefetch.clear()
	}
	c.goTo(stepCopy)
}

func (c *Construct) copy() *queue.Future {
	wait, failed := c.runUpdates()
	switch {
	case wait != nil:
	case failed:
		c.goTo(stepUnwind)
	default:
		c.letGo()
		c.goTo(stepRetire)
	}
	return wait
}

// letGo gives back all that the construct still holds.
func (c *Construct) letGo() {
	for i := range c.uses {
		u := &c.uses[i]
		switch {
		case u.held == 0:
		case u.released.Last:
			u.released.State = u.entry.Finish()
		default:
			u.released = u.entry.Release(u.held)
		}
		u.held = 0
	}
}

// retire comes after all the entries are Gone, when one write to a shard drops many.
// It frees each block once, even if it has to start again.
func (c *Construct) retire() *queue.Future {
	for i := range c.uses {
		switch u := &c.uses[i]; {
		case !u.released.State.Retired():
		case c.Site != nil:
			c.retireObserved(u)
		default:
			c.retireEntry(u)
		}
	}
	c.clearUses()
	if c.hasList && c.list.Types.Has(mapping.Private) {
		c.freePrivate()
	}
	wait, _ := c.sync("free")
	if wait == nil {
		c.endEvent(&c.endKernel)
		c.endEvent(&c.endDirective)
		c.goTo(stepEnded)
	}
	return wait
}

func (c *Construct) retireEntry(u *use) {
	u.released = mapping.Release{}
	c.device.Retire(u.entry, c.lane)
}

func (c *Construct) freePrivate() {
	for i := range c.places {
		it, first := &c.list.Items[i], c.places[i].device
		if !it.Type.Has(mapping.Private) || first == 0 {
			continue
		}
		if c.Site != nil {
			c.Site.Note(&event.Event{Kind: event.Free, Name: c.name(it.Label, it.Range), Host: it.Range, Device: first, Size: it.Range.Size()})
		}
		size, offset := mapping.Block(it.Base, it.Range)
		c.lane.Free(first-devices.Addr(offset), size)
		c.places[i].device = 0
	}
}
