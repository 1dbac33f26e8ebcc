package construct

import (
	"slices"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// release takes the construct's references, and plans the copies back.
func (c *Construct) release() *queue.Future {
	if c.isRecalled {
		if c.listAfterKernel(); c.err != nil {
			c.goTo(stepUnwind)
			return nil
		}
	}
	if c.hasList {
		c.releaseItems()
	} else {
		c.releaseRows()
	}
	if c.prefetch.filled != nil {
		c.announce(mapping.Ready)
		c.prefetch.clear()
	}
	if c.goTo(stepCopy); len(c.updates) > 0 || !c.lane.IsSettled() {
		return nil
	}
	c.letGo()
	return c.retire()
}

// releaseRows is releaseItems where each use has one row. The copy from an entry
// that no other construct can touch needs no turn, and so no plan.
func (c *Construct) releaseRows() {
	keepPins := c.directive == mapping.ExitData && slices.ContainsFunc(c.uses, func(u use) bool { return u.results.Size() > 0 })
	for i := range c.uses {
		u := &c.uses[i]
		c.releaseUse(u, keepPins, u.results.Size() > 0)
		switch {
		case u.results.Size() == 0 || !u.released.Last:
		case len(c.prefetch.fetched) > 0 && c.deliverPrefetched(int32(i), u.results):
		case u.released.State.Pins() == 1 && c.Site == nil:
			c.transfer(download, u.entry, u.results, u.label)
		default:
			c.plan(download, int32(i), u.results, 0, u.label)
		}
	}
}

func (c *Construct) releaseUse(u *use, keepsPin, mayCopyOut bool) {
	refs := u.held | u.drop
	if refs == 0 {
		return // it was only borrowed
	}
	if keepsPin {
		refs &^= mapping.Pin
	}
	if keepsPin || mayCopyOut {
		u.released = u.entry.Drain(refs)
	} else {
		u.released = u.entry.Release(refs)
	}
	u.held = mapping.Pin &^ u.released.Taken
}

func (c *Construct) releaseItems() {
	items, places, uses := c.list.Items, c.places[:len(c.list.Items)], c.uses
	var mayCopy, copiesAnyway bool
	for i := 0; c.list.Types.Has(mapping.From) && i < len(items); i++ {
		if t, use := items[i].Type, places[i].use; use != none && mapping.CopiesOut(t, true) {
			uses[use].mayCopyOut, mayCopy, copiesAnyway = true, true, copiesAnyway || mapping.CopiesOut(t, false)
		}
	}
	// The pins stay for a copy that always asks for, and for an ExitData to be undone.
	// Observers, too, may read the storage of an entry that has just been released.
	keepPins := copiesAnyway || mayCopy && c.directive == mapping.ExitData || c.Site != nil
	copies := copiesAnyway
	for i := range uses {
		u := &uses[i]
		c.releaseUse(u, keepPins, u.mayCopyOut)
		copies = copies || u.mayCopyOut && u.released.Last
	}
	if c.Site != nil {
		c.noteItems(event.Unmapped)
	}
	for i := 0; copies && i < len(items); i++ {
		if use := places[i].use; use != none && mapping.CopiesOut(items[i].Type, uses[use].released.Last) {
			if len(c.prefetch.fetched) == 0 || !c.deliverPrefetched(use, items[i].Moved(uses[use].entry)) {
				c.planCopy(&items[i], use, download)
			}
		}
	}
}

func (c *Construct) copy() *queue.Future {
	wait, failed := c.runUpdates()
	switch {
	case wait != nil:
	case failed:
		c.goTo(stepUnwind)
	default:
		c.letGo()
		return c.retire()
	}
	return wait
}

// letGo gives back all that the construct still holds, which leaves only stepRetire.
func (c *Construct) letGo() {
	if c.hasLoans {
		c.endLoans()
	}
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
	c.goTo(stepRetire)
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
	c.dropUsesFrom(0)
	if c.hasList && c.list.Types.Has(mapping.Private) {
		c.freePrivate()
	}
	if c.lane.Err() != nil {
		if wait, _ := c.sync("free"); wait != nil {
			return wait
		}
	}
	if c.endDirective != nil {
		c.endEvent(&c.endKernel)
		c.endEvent(&c.endDirective)
	}
	c.goTo(stepEnded)
	return nil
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
			c.Site.Note(c.Site.NewEvent(event.Event{Kind: event.Free, Name: c.name(it.Label, it.Range), Host: it.Range, Device: first, Size: it.Range.Size()}))
		}
		size, offset := mapping.Block(it.Base, it.Range)
		c.lane.Free(first-devices.Addr(offset), size)
		c.places[i].device = 0
	}
}
