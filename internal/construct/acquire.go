package construct

import (
	"errors"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/yield"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// acquire finds or creates each item's entry. After an item has been rejected it creates no more,
// but it completes those that it has: other constructs may be waiting for them.
func (c *Construct) acquire() *queue.Future {
	for ; c.pass <= c.lastPass; c.pass, c.cursor = c.pass+1, 0 {
		for ; c.cursor < len(c.list.Items); c.cursor++ {
			switch pass := c.list.Items[c.cursor].Pass(); pass {
			case c.pass:
				if c.places[c.cursor].use != none {
					continue // it is borrowed
				}
				if wait := c.acquireItem(c.cursor); wait != nil {
					return wait
				}
			case mapping.LookupPass:
				c.lastPass = pass
			}
		}
	}
	if c.created == 0 && !c.list.Types.Has(mapping.Private|mapping.Always|mapping.PtrAndObj) {
		c.goTo(stepAwaitOthers) // all is present, and nothing moves
	} else {
		c.fill()
	}
	return nil
}

func (c *Construct) acquireItem(item int) *queue.Future {
	// Insert reports an overlap itself, so an item that may create an entry
	// starts with the cheaper lookup of its first byte.
	it := &c.list.Items[item]
	found := c.at(it.Range.Begin)
	if found == nil && c.pass != mapping.StoragePass {
		found = c.table.Find(it.Range)
	}
	for ; ; found = c.table.Find(it.Range) {
		if found != nil && found.State().Stage() == mapping.Draining {
			return found.Changed(mapping.Draining)
		}
		switch verdict := mapping.OnEnter(it.Type, it.Range, found); verdict {
		case mapping.Use:
			if !c.refer(item, found, mapping.Counts(it.Type)) {
				continue
			}
		case mapping.Create:
			if c.err == nil && !c.create(item) {
				continue
			}
		case mapping.Missing, mapping.Extension, mapping.Invalid:
			c.reject(it, verdict, found)
		case mapping.Skip:
		}
		return nil
	}
}

// refer ties an item to an entry. It returns false if the entry is leaving.
func (c *Construct) refer(item int, e *mapping.Entry, counts mapping.Refs) bool {
	if c.holdsRecent(e, counts) {
		c.places[item].use = c.recent
		return true
	}
	it := &c.list.Items[item]
	var err error
	if c.places[item].use, err = c.retain(e, counts, it.Label); err == nil {
		return true
	}
	if errors.Is(err, mapping.ErrLeaving) {
		return false
	}
	_ = c.failOn(it.Label, it.Range, "map", err)
	return true
}

// create inserts an entry for an item. It returns false if another is in the way.
func (c *Construct) create(item int) bool {
	if c.isInspected() {
		c.fillBefore(item) // tools for LLVM expect each allocation to be followed by its copy
	}
	it := &c.list.Items[item]
	var spec mapping.Spec
	spec.Range, spec.Base, spec.Origin = it.Range, it.Base, c.source.Origin(it.Label, it.Range)
	spec.Storage, spec.Refs = mapping.NewStorage(it.Type, c.unified), mapping.Counts(it.Type)|mapping.Pin
	if spec.Storage == mapping.Shared {
		spec.Device = devices.Addr(it.Range.Begin)
	}
	e := c.insert(&spec, c.memo.recall(c.table, it.Range.Begin, it.Range.Begin))
	if e == nil {
		return false
	}
	yield.Point("construct: inserted")
	c.places[item].use = c.addUse(e, spec.Refs, it.Label, true)
	c.created++
	if spec.Storage == mapping.Allocated {
		if err := c.allocate(item, e, spec.Origin); err != nil {
			e.Fail(err)
		}
	}
	return true
}

// insert returns a new entry, or nil if another is in the way. known is nil, or may be the same range, parked.
func (c *Construct) insert(spec *mapping.Spec, known *mapping.Entry) (e *mapping.Entry) {
	if known != nil && probe.Begin() == 0 && known.Revive(spec) { // Insert revives it too, where a tracer sees that
		return known
	}
	// Observers tell entries apart by their addresses. The many items of a mapper would only push the others out of the memo.
	remembers := c.memo != &noMemo && !c.isInspected() && (!c.hasList || len(c.list.Items) <= MaxRows)
	var inserted bool
	if spares := &c.memo.spares; remembers && c.directive == mapping.Region && c.created < len(spares) {
		e, inserted = c.table.InsertReusing(spec, &spares[c.created])
	} else {
		e, inserted = c.table.Insert(spec)
	}
	if !inserted {
		return nil
	} else if remembers {
		c.memo.keepIfRepeated(c.table, e)
	}
	return e
}

// allocate gives storage to an item's new entry, or to the item itself if it is private and has none.
func (c *Construct) allocate(item int, e *mapping.Entry, origin *mapping.Origin) error {
	if c.Site != nil {
		return c.allocateObserved(item, e, origin)
	}
	_, err := c.allocateItem(item, e, origin, false)
	return err
}

func (c *Construct) allocateItem(item int, e *mapping.Entry, origin *mapping.Origin, isExact bool) (devices.Addr, error) {
	it := &c.list.Items[item]
	first, err := c.allocateBlock(it.Base, it.Range, it.Label, origin, isExact)
	if e != nil {
		e.Place(first)
	} else {
		c.places[item].device = first
	}
	return first, err
}

// allocateBlock returns the device address of r's first byte, or 0.
func (c *Construct) allocateBlock(base mapping.HostAddr, r mapping.Range, label uintptr, origin *mapping.Origin, isExact bool) (devices.Addr, error) {
	size, offset := mapping.Block(base, r)
	if isExact {
		size = offset + r.Size()
	}
	aligned := uint64(base | devices.MaxAlign)
	block, err := c.lane.AllocStaggered(size, aligned&-aligned)
	if err != nil {
		return 0, c.failOn(label, r, "allocate", err)
	}
	// A Go kernel may load any pointer in the block, copied or not.
	if origin != nil && origin.Layout != nil {
		c.lane.Fill(block, 0, size)
	}
	return block + devices.Addr(offset), nil
}
