package construct

import (
	"encoding/binary"
	"errors"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/shadow"
)

// resolveLinks keeps the links that are to be attached, and pins both their ends.
func (c *Construct) resolveLinks() {
	kept := 0
	for i := range c.links {
		if c.resolve(&c.links[i]) {
			if kept != i {
				c.links[kept] = c.links[i]
			}
			kept++
		}
	}
	c.links = c.links[:kept]
}

func (c *Construct) resolve(l *link) bool {
	pointee := mapping.Range{Begin: l.pointee, End: l.pointee}
	switch {
	case l.item != none:
		l.target, l.holder = c.items[l.item].use, c.items[l.item+1].use
		return l.holder != none
	case c.privateHolder(l) != nil:
		l.holder, l.target = none, c.pin(c.find(pointee), l.label)
		return l.target != none
	case !mapping.Attaches(l.typ, c.created > 0):
		return false
	}
	holder := c.at(l.slot.Begin)
	if holder == nil || !holder.Range().Contains(l.slot) {
		return false
	}
	l.holder, l.target = c.pin(holder, l.label), c.pin(c.find(pointee), l.label)
	if l.holder != none && l.typ.Has(goHeader) {
		return l.pointee != 0 || !c.uses[l.holder].isNew // new Go storage holds nil already
	}
	return l.holder != none && l.target != none && mapping.Attaches(l.typ, c.eitherNew(l))
}

func (c *Construct) eitherNew(l *link) bool {
	return c.uses[l.holder].isNew || l.target != none && c.uses[l.target].isNew
}

// pin returns a use of e that counts nothing, or none if e is nil or leaving.
func (c *Construct) pin(e *mapping.Entry, label uintptr) int32 {
	if e == nil {
		return none
	}
	i, err := c.retain(e, 0, label)
	if errors.Is(err, mapping.ErrOverflow) {
		_ = c.failOn(label, e.Range(), "attach", err)
	}
	return i
}

// privateHolder returns the firstprivate item that holds a lambda's capture or a
// private pointer, or nil.
func (c *Construct) privateHolder(l *link) *item {
	if c.types.Has(mapping.Private) && l.typ.Has(unmapped) {
		for i := range c.items {
			if it := &c.items[i]; it.typ.Has(mapping.Private) && it.device != 0 && it.span.Contains(l.slot) {
				return it
			}
		}
	}
	return nil
}

func (c *Construct) planLinks() {
	for i := range c.links {
		l := &c.links[i]
		if l.holder == none {
			it := c.privateHolder(l)
			host := c.source.Origin(it.label, it.span).Bytes(it.span.Begin, l.slot)
			c.lane.Store(it.device+devices.Addr(l.slot.Begin-it.span.Begin), c.deviceValue(l, host))
			continue
		}
		// Shared storage is the host's, whose pointers stay as they are. A failed
		// construct is about to free its pointees, so it leaves others' pointers alone.
		holder := &c.uses[l.holder]
		if holder.entry.Storage() != mapping.Shared && holder.entry.State().Stage() != mapping.Gone && (c.err == nil || holder.isNew) {
			c.planAttachment(l, holder.entry.Bytes(l.slot))
		}
	}
}

// deviceValue translates the pointer at the start of host. A pointer whose
// pointee is absent, such as that of an unallocated Fortran array, keeps its value.
func (c *Construct) deviceValue(l *link, host []byte) uint64 {
	value := l.pointee
	if !l.typ.Has(mapping.Literal | goHeader) {
		value = mapping.HostAddr(binary.NativeEndian.Uint64(host))
	}
	if l.target == none {
		return uint64(value)
	}
	return uint64(c.uses[l.target].entry.Translate(value))
}

// planAttachment plans the writing of a pointer and the rest of its descriptor.
func (c *Construct) planAttachment(l *link, host []byte) {
	kind := attach
	if l.typ.Has(mapping.PtrAndObj) && !c.eitherNew(l) {
		kind = attachIfChanged
	}
	value := c.deviceValue(l, host)
	for offset := 0; offset+shadow.WordSize <= len(host); offset += shadow.WordSize {
		if offset > 0 && l.typ.Has(goHeader) {
			value = l.length
		} else if offset > 0 {
			value = binary.NativeEndian.Uint64(host[offset:])
		}
		at := l.slot.Begin + mapping.HostAddr(offset)
		c.plan(kind, l.holder, mapping.Range{Begin: at, End: at + shadow.WordSize}, value, l.label)
	}
}
