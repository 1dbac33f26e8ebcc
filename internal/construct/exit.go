package construct

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// locate pins the entries of an Exit or an Update, and waits until all are Ready.
func (c *Construct) locate() *queue.Future {
	for ; c.cursor < len(c.items); c.cursor++ {
		if it := &c.items[c.cursor]; !it.typ.Has(unmapped | Peek) {
			if wait := c.locateItem(it); wait != nil {
				return wait
			}
		}
	}
	if c.site != nil {
		c.noteItems(event.Mapped)
	}
	if c.err == nil && c.kind == Exit {
		c.chooseDrops()
	}
	if c.err == nil && c.kind == Update {
		c.planMotion()
		c.goTo(stepFinish)
	} else {
		c.goTo(stepRelease)
	}
	return nil
}

func (c *Construct) locateItem(it *item) *queue.Future {
	for {
		found := c.find(it.span)
		if found != nil {
			if stage := found.State().Stage(); stage == mapping.Gone {
				continue
			} else if stage != mapping.Ready {
				return found.Changed(stage)
			}
		}
		switch verdict := mapping.OnExit(it.typ, it.span, found); verdict {
		case mapping.Use:
			if !c.refer(it, found, 0) {
				continue
			}
		case mapping.Missing:
			c.reject(it, verdict, found)
		}
		return nil
	}
}

func (c *Construct) planMotion() {
	for i := range c.items {
		if it := &c.items[i]; it.use != none {
			if it.typ.Has(mapping.To) {
				c.planCopy(it, upload)
			}
			if it.typ.Has(mapping.From) {
				c.planCopy(it, download)
			}
		}
	}
}

// chooseDrops decides which counts an Exit takes from each entry.
func (c *Construct) chooseDrops() {
	for i := range c.items {
		it := &c.items[i]
		if it.use == none || it.typ.Has(pointerHalf) && !c.enteredWithPointee(i) {
			continue
		}
		u := &c.uses[it.use]
		if u.drop |= mapping.Counts(it.typ); it.typ.Has(mapping.Delete) {
			u.drop |= mapping.AllDynamic
		}
	}
}

// enteredWithPointee reports whether the pointer half at index i was counted
// when its pointee was mapped. LLVM never takes that count back.
func (c *Construct) enteredWithPointee(i int) bool {
	pointee, holder := &c.items[i-1], c.uses[c.items[i].use].entry
	return (pointee.use != none || pointee.loose()) && (holder.HasAttachments() || holder.Storage() == mapping.Shared)
}

// release takes the construct's references, and plans the copies back.
func (c *Construct) release() {
	c.end(&c.endKernel)
	copiesOut := c.err == nil && c.kind != Enter && c.types.Has(mapping.From)
	// The pins stay for a copy that always asks for, and for an Exit to be undone.
	// Observers, too, may read the storage of an entry that has just been released.
	keepPins := copiesOut && (c.kind == Exit || c.types.Has(mapping.Always)) || c.site != nil
	if copiesOut {
		for i := range c.items {
			if it := &c.items[i]; it.use != none && it.typ.Has(mapping.From) {
				c.uses[it.use].copiesOut = true
			}
		}
	}
	anyLast := false
	for i := range c.uses {
		u := &c.uses[i]
		refs := u.held | u.drop
		if keepPins {
			refs &^= mapping.Pin
		}
		if u.copiesOut || keepPins {
			u.released = u.entry.Drain(refs)
		} else {
			u.released = u.entry.Release(refs)
		}
		u.held = mapping.Pin &^ u.released.Taken
		anyLast = anyLast || u.released.Last
	}
	if c.site != nil && c.kind != Enter {
		c.noteItems(event.Unmapped)
	}
	if copiesOut && (anyLast || c.types.Has(mapping.Always)) {
		for i := range c.items {
			if it := &c.items[i]; it.use != none && mapping.CopiesOut(it.typ, c.uses[it.use].released.Last) && !c.deliver(it) {
				c.planCopy(it, download)
			}
		}
	}
	if c.ahead.filled != nil {
		c.catchUp()
	}
	c.goTo(stepFinish)
}

// finish makes the planned copies and lets go of everything.
func (c *Construct) finish() *queue.Future {
	wait, failed := c.runUpdates()
	if wait != nil {
		return wait
	}
	for i := range c.uses {
		u := &c.uses[i]
		switch {
		case u.held == 0:
		case failed && c.kind == Exit:
			// The device has the only copy of the results, so it keeps them.
			u.entry.Restore(u.released)
			u.released = u.entry.Release(mapping.Pin)
		case u.released.Last:
			u.released.State = u.entry.Finish()
		default:
			u.released = u.entry.Release(mapping.Pin)
		}
	}
	// Removing comes after all are Gone, when one write to a shard drops many.
	for i := range c.uses {
		switch u := &c.uses[i]; {
		case !u.released.State.Retired():
		case c.site != nil:
			c.retireObserved(u.entry)
		default:
			c.device.Retire(u.entry, c.lane)
		}
	}
	if c.types.Has(mapping.Private) {
		c.freePrivate()
	}
	c.clearUses()
	c.goTo(stepDone)
	return nil
}

func (c *Construct) freePrivate() {
	for i := range c.items {
		if it := &c.items[i]; it.typ.Has(mapping.Private) && it.device != 0 {
			size, offset := mapping.Block(it.base, it.span)
			if c.site != nil {
				c.site.Note(&event.Event{Kind: event.Free, Name: c.name(it.label, it.span), Host: it.span, Device: it.device, Size: it.span.Size()})
			}
			c.lane.Free(it.device-devices.Addr(offset), size)
		}
	}
}
