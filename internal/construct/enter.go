package construct

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/yield"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// acquire finds or creates each item's entry. Items without a size come last,
// so that they match what the others map, whatever the order of the clauses.
func (c *Construct) acquire() *queue.Future {
	for loose := c.step == stepAcquireLoose; c.cursor < len(c.items); c.cursor++ {
		switch it := &c.items[c.cursor]; {
		case it.typ.Has(unmapped):
		case it.loose() != loose:
			c.hasLoose = true
		default:
			if wait := c.acquireItem(it); wait != nil {
				return wait
			}
		}
	}
	switch {
	case c.step == stepAcquire && c.hasLoose:
		c.goTo(stepAcquireLoose)
	case c.created == 0 && !c.types.Has(mapping.Private|mapping.Always|mapping.PtrAndObj):
		c.goTo(stepAwait) // all is present, and nothing moves
	default:
		c.fill()
	}
	return nil
}

func (c *Construct) acquireItem(it *item) *queue.Future {
	// Insert reports an overlap itself, so an item that may create an entry
	// starts with the cheaper lookup of its first byte.
	found := c.at(it.span.Begin)
	if found == nil && (it.loose() || it.typ.Has(mapping.Present)) {
		found = c.table.Find(it.span)
	}
	for ; ; found = c.table.Find(it.span) {
		if found != nil && found.State().Stage() == mapping.Draining {
			return found.Changed(mapping.Draining)
		}
		switch verdict := mapping.OnEnter(it.typ, it.span, found); verdict {
		case mapping.Use:
			counts := mapping.Counts(it.typ)
			if it.typ.Has(Peek) {
				counts = 0
			}
			if !c.refer(it, found, counts) {
				continue
			}
		case mapping.Create:
			if c.err == nil && !it.typ.Has(Peek) && !c.create(it) {
				continue
			}
		case mapping.Missing, mapping.Extension:
			c.reject(it, verdict, found)
		case mapping.Skip:
		}
		return nil
	}
}

// refer ties an item to an entry. It returns false if the entry is leaving.
func (c *Construct) refer(it *item, e *mapping.Entry, counts mapping.Refs) bool {
	var err error
	if it.use, err = c.retain(e, counts, it.label); err == nil {
		return true
	}
	if errors.Is(err, mapping.ErrLeaving) {
		return false
	}
	_ = c.failOn(it.label, it.span, "map", err)
	return true
}

// create inserts an entry for an item. It returns false if another is in the way.
func (c *Construct) create(it *item) bool {
	var spec mapping.Spec
	spec.Range, spec.Base, spec.Origin = it.span, it.base, c.source.Origin(it.label, it.span)
	spec.Storage, spec.Refs = mapping.NewStorage(it.typ, c.unified), mapping.Counts(it.typ)|mapping.Pin
	if spec.Storage == mapping.Shared {
		spec.Device = devices.Addr(it.span.Begin)
	}
	e, inserted := c.table.Insert(&spec)
	if !inserted {
		return false
	}
	yield.Point("construct: inserted")
	it.use = c.addUse(e, spec.Refs, it.label, true)
	c.created++
	if spec.Storage == mapping.Allocated {
		address, err := c.allocate(it, spec.Origin)
		if e.Place(address); err != nil {
			e.Fail(err)
		}
	}
	return true
}

// allocate returns the device address for an item's first byte.
func (c *Construct) allocate(it *item, origin *mapping.Origin) (devices.Addr, error) {
	if c.site != nil {
		return c.allocateObserved(it, origin)
	}
	return c.allocateBlock(it, origin)
}

func (c *Construct) allocateBlock(it *item, origin *mapping.Origin) (devices.Addr, error) {
	size, offset := mapping.Block(it.base, it.span)
	block, err := c.lane.Alloc(size)
	if err != nil {
		return 0, c.failOn(it.label, it.span, "allocate", err)
	}
	// A Go kernel may load any pointer in the block, copied or not.
	if origin != nil && origin.Layout != nil {
		c.lane.Fill(block, 0, size)
	}
	return block + devices.Addr(offset), nil
}

// fill copies into the storage that this construct created. Nobody else touches
// an entry before it is Copied, so these copies need no turn.
func (c *Construct) fill() {
	for i := range c.items {
		switch it := &c.items[i]; {
		case it.use != none:
			if c.uses[it.use].isNew && mapping.CopiesIn(it.typ, true) {
				c.planCopy(it, upload)
			}
		case it.typ.Has(mapping.Private) && c.kind == Region && c.err == nil:
			c.fillPrivate(it)
		}
	}
	c.resolveLinks()
	if c.alone = c.writesOnlyItsOwn(); c.alone {
		c.planLinks()
	}
	for i := range c.updates {
		c.issue(&c.updates[i])
	}
	c.clearUpdates()
	if c.goTo(stepFilled); c.runsAhead() {
		c.goTo(stepAwait)
	}
}

func (c *Construct) writesOnlyItsOwn() bool {
	for i := range c.links {
		if holder := c.links[i].holder; c.unready || holder != none && !c.uses[holder].isNew {
			return false
		}
	}
	for i := 0; c.types.Has(mapping.Always) && i < len(c.items); i++ {
		if c.refreshes(&c.items[i]) {
			return false
		}
	}
	return true
}

// refreshes reports whether an item is copied into an entry that was there before.
func (c *Construct) refreshes(it *item) bool {
	return it.use != none && !c.uses[it.use].isNew && mapping.CopiesIn(it.typ, false)
}

func (c *Construct) fillPrivate(it *item) {
	if it.span.Size() == 0 {
		return
	}
	origin := c.source.Origin(it.label, it.span)
	if it.device, _ = c.allocate(it, origin); it.device == 0 || !it.typ.Has(mapping.To) {
		return
	}
	upload := func() { c.lane.Upload(it.device, origin.Bytes(it.span.Begin, it.span), shadow.Mask{}) }
	if c.site == nil {
		upload()
	} else {
		c.transferObserved(&event.Event{Kind: event.Upload, Name: origin.String(), Host: it.span, Device: it.device}, upload)
	}
}

func (c *Construct) filled() *queue.Future {
	wait, failed := c.sync("copy to the device")
	if wait != nil {
		return wait
	}
	if failed || c.alone {
		c.announce(mapping.Ready, failed)
		c.goTo(stepAwait)
		return nil
	}
	// Skipping this stage is safe when there is nobody to wait for.
	if c.unready {
		c.announce(mapping.Copied, false)
	}
	c.goTo(stepLink)
	return nil
}

// announce moves this construct's entries on, or fails them with its error.
func (c *Construct) announce(stage mapping.Stage, failed bool) {
	for i := range c.uses {
		switch u := &c.uses[i]; {
		case !u.isNew:
		case failed:
			u.entry.Fail(c.err)
		default:
			u.entry.Reach(stage)
		}
	}
}

// link plans the attachments, and the copies that always asks for.
func (c *Construct) link() *queue.Future {
	if wait := c.await(mapping.Copied); wait != nil {
		return wait
	}
	if c.types.Has(mapping.Always) && c.err == nil {
		for i := range c.items {
			if it := &c.items[i]; c.refreshes(it) {
				c.planCopy(it, upload)
			}
		}
	}
	c.planLinks()
	c.goTo(stepPublish)
	return nil
}

func (c *Construct) publish() *queue.Future {
	wait, failed := c.runUpdates()
	if wait == nil {
		c.announce(mapping.Ready, failed)
		c.goTo(stepAwait)
	}
	return wait
}

// await waits until the entries of other constructs have reached a stage.
func (c *Construct) await(stage mapping.Stage) *queue.Future {
	for ; c.unready && c.cursor < len(c.uses); c.cursor++ {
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

// entered starts the kernel, if any. It reports whether the caller has to run it.
func (c *Construct) entered() (paused bool) {
	if c.site != nil {
		c.noteItems(event.Mapped)
	}
	switch {
	case c.err != nil:
		c.goTo(stepRelease)
		return false
	case c.kind == Enter:
		if c.types.Has(mapping.ReturnParam) {
			c.keepAddresses()
		}
		for i := range c.uses {
			c.uses[i].held = mapping.Pin // the counts stay
		}
		c.goTo(stepRelease)
		return false
	}
	for i := range c.items {
		if c.items[i].typ.Has(mapping.TargetParam) {
			argument, _ := c.DeviceBase(i)
			c.Launch.Args = append(c.Launch.Args, argument)
		}
	}
	if c.site != nil {
		c.beginKernel()
	}
	if c.CallerRuns {
		c.goTo(stepRelease)
		return true
	}
	if c.lane.Launch(c.Kernel, &c.Launch); c.ahead.filled != nil {
		c.fetchAhead()
	}
	c.goTo(stepLaunched)
	return false
}

func (c *Construct) launched() *queue.Future {
	wait, err := c.lane.Sync()
	if wait != nil {
		return wait
	}
	if c.goTo(stepRelease); err != nil {
		c.fail(&Error{Action: "run kernel", Name: c.Kernel.Name(), Err: err})
		if c.ahead.filled != nil {
			c.ahead.outcome = queue.Follow(*c.ahead.filled)
			c.goTo(stepBlame)
		}
	}
	return nil
}
