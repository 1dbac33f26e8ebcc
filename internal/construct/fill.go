package construct

import (
	"fmt"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// fill copies into the storage that this construct created. Nobody else touches
// an entry before it is Copied, so these copies need no turn.
func (c *Construct) fill() {
	c.planFills(len(c.list.Items))
	c.resolveLinks()
	if c.writesOnlyNewEntries = !c.writesOlderEntries(); c.writesOnlyNewEntries && len(c.attachments) > 0 {
		c.planAttachments()
	}
	c.issuePlanned()
	c.goOnFilled()
}

func (c *Construct) goOnFilled() {
	if c.goTo(stepAwaitFill); !c.CallerRuns && c.markFill() {
		c.goTo(stepAwaitOthers)
	}
}

// fillBefore is fill for the first items, without their pointers.
func (c *Construct) fillBefore(item int) {
	c.planFills(item)
	c.issuePlanned()
}

func (c *Construct) planFills(end int) {
	items, places := c.list.Items[:end], c.places[:end]
	for i := c.filledItems; i < end; i++ {
		switch t, use := items[i].Type, places[i].use; {
		case use != none:
			if mapping.CopiesIn(t, true) && c.uses[use].isNew && !c.uses[use].isCopiedWhole {
				c.planCopy(&items[i], use, upload)
			}
		case t.Has(mapping.Private) && c.directive == mapping.Region && c.err == nil:
			c.fillPrivate(i)
		}
	}
	c.filledItems = end
}

func (c *Construct) issuePlanned() {
	for i := range c.updates {
		c.issue(&c.updates[i])
	}
	c.clearUpdates()
}

// writesOlderEntries also says yes if a pointee's entry may not have its address yet.
func (c *Construct) writesOlderEntries() bool {
	for i := range c.attachments {
		if holder := c.attachments[i].holder; c.awaitsOthers || holder != none && !c.uses[holder].isNew {
			return true
		}
	}
	for i := 0; c.list.Types.Has(mapping.Always) && i < len(c.places); i++ {
		if c.refreshes(i) {
			return true
		}
	}
	return false
}

// refreshes reports whether an item is copied into an entry that was there before.
func (c *Construct) refreshes(item int) bool {
	use := c.places[item].use
	return use != none && !c.uses[use].isNew && mapping.CopiesIn(c.list.Items[item].Type, false)
}

func (c *Construct) fillPrivate(item int) {
	it := &c.list.Items[item]
	if it.Range.Size() == 0 {
		return
	}
	origin := c.source.Origin(it.Label, it.Range)
	if c.allocate(item, nil, origin) != nil || !mapping.CopiesIn(it.Type, true) {
		return
	}
	device := c.places[item].device
	upload := func() { c.lane.Upload(device, origin.Bytes(it.Range.Begin, it.Range), shadow.Mask{}) }
	if c.Site == nil {
		upload()
	} else {
		c.transferObserved(c.Site.NewEvent(event.Event{Kind: event.Upload, Name: origin.String(), Host: it.Range, Device: device}), upload)
	}
}

func (c *Construct) awaitFill() *queue.Future {
	wait, failed := c.sync(actions[upload])
	switch {
	case wait != nil:
	case failed:
		c.goTo(stepUnwind)
	case c.writesOnlyNewEntries:
		c.announce(mapping.Ready)
		c.goTo(stepAwaitOthers)
	default:
		// Skipping this stage is safe when there is nobody to wait for.
		if c.awaitsOthers {
			c.announce(mapping.Copied)
		}
		c.goTo(stepLink)
	}
	return wait
}

// announce moves this construct's entries on.
func (c *Construct) announce(stage mapping.Stage) {
	for i := range c.uses {
		if u := &c.uses[i]; u.isNew {
			u.entry.Reach(stage)
		}
	}
}

func (c *Construct) link() *queue.Future {
	if wait := c.await(mapping.Copied); wait != nil {
		return wait
	}
	for i := 0; c.list.Types.Has(mapping.Always) && c.err == nil && i < len(c.places); i++ {
		if c.refreshes(i) {
			c.planCopy(&c.list.Items[i], c.places[i].use, upload)
		}
	}
	c.planAttachments()
	c.goTo(stepPublish)
	return nil
}

func (c *Construct) publish() *queue.Future {
	wait, failed := c.runUpdates()
	switch {
	case wait != nil:
	case failed:
		c.goTo(stepUnwind)
	default:
		c.announce(mapping.Ready)
		c.goTo(stepAwaitOthers)
	}
	return wait
}

// await waits until the entries of other constructs have reached a stage.
func (c *Construct) await(stage mapping.Stage) *queue.Future {
	for ; c.awaitsOthers && c.cursor < len(c.uses); c.cursor++ {
		u := &c.uses[c.cursor]
		if u.isNew {
			continue
		}
		if now := u.entry.State().Stage(); now < stage {
			return u.entry.Changed(now)
		}
		if err := u.entry.Err(); err != nil {
			_ = c.failOn(u.label, u.entry.Range(), "map", fmt.Errorf("the construct that was mapping it failed: %w", err))
		}
	}
	return nil
}

// awaitOthers is the last step before the data is all in place.
func (c *Construct) awaitOthers() *queue.Future {
	if wait := c.await(mapping.Ready); wait != nil {
		return wait
	}
	if c.Site != nil {
		c.noteItems(event.Mapped)
	}
	switch {
	case c.err != nil:
		c.goTo(stepUnwind)
	case c.directive == mapping.Region:
		if c.hasList {
			c.setArguments()
		}
		c.goToKernel()
	default:
		c.keepReturnedAddresses()
		for i := range c.uses {
			c.uses[i].held = mapping.Pin // the counts stay
		}
		c.letGo()
	}
	return nil
}

// keepReturnedAddresses makes DeviceBase work after the construct has let go of its entries.
func (c *Construct) keepReturnedAddresses() {
	for i := 0; c.hasList && c.list.Types.Has(mapping.ReturnParam) && i < len(c.places); i++ {
		if it, e := &c.list.Items[i], c.entryOf(i); e != nil && it.Type.Has(mapping.ReturnParam) {
			c.places[i] = place{use: none, device: e.Translate(it.Range.Begin)}
		}
	}
}
