package construct

import (
	"errors"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/shadow"
)

// An attachment is a link whose pointer is to be written.
type attachment struct {
	link           int32
	holder, target int32 // the uses of the pointer and the pointee; a private pointer has none
	kind           updateKind
}

// resolveLinks finds the links that are to be attached, and pins both their ends.
func (c *Construct) resolveLinks() {
	for i := range c.list.Links {
		l, holder, target := &c.list.Links[i], int32(none), int32(none)
		switch {
		case l.Item != none:
			target, holder = c.places[l.Item].use, c.places[l.Item+1].use
		case c.list.Types.Has(mapping.Private) && c.resolvePrivate(i):
		case mapping.Attaches(l.Type, c.created > 0): // otherwise no end can be new, which spares the lookups
			if e := c.at(l.Slot.Begin); e != nil {
				holder, target = c.pin(e, l.Label), c.pinPointee(l)
			}
		}
		if holder == none {
			continue
		}
		switch l.OnAttach(c.entryAt(holder), c.entryAt(target), c.isNew(holder), c.isNew(target)) {
		case mapping.WritePointer:
			c.attachments = append(c.attachments, attachment{int32(i), holder, target, attach})
		case mapping.RefreshPointer:
			c.attachments = append(c.attachments, attachment{int32(i), holder, target, attachIfChanged})
		case mapping.CannotAttach:
			c.warnUnattached(l, c.entryAt(target))
		case mapping.LeavePointer:
		}
	}
}

// resolvePrivate reports whether a link's pointer is in the kernel's private storage.
func (c *Construct) resolvePrivate(link int) bool {
	l := &c.list.Links[link]
	item := c.list.PrivateHolder(l)
	if item == none || c.places[item].device == 0 {
		return false
	}
	if target := c.pinPointee(l); target != none {
		c.attachments = append(c.attachments, attachment{int32(link), none, target, attach})
	}
	return true
}

func (c *Construct) pinPointee(l *mapping.Link) int32 {
	return c.pin(c.find(mapping.Range{Begin: l.Pointee, End: l.Pointee}), l.Label)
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

// planAttachments plans the writing of each pointer and the rest of its descriptor.
func (c *Construct) planAttachments() {
	for _, a := range c.attachments {
		l, target := &c.list.Links[a.link], c.entryAt(a.target)
		if a.holder == none {
			c.attachPrivate(l, target)
			continue
		}
		// A failed construct is about to free its pointees, so it leaves others' pointers alone.
		holder := &c.uses[a.holder]
		if holder.entry.State().Stage() == mapping.Gone || c.err != nil && !holder.isNew {
			continue
		}
		host := holder.entry.Bytes(l.Slot)
		for offset := 0; offset+shadow.WordSize <= len(host); offset += shadow.WordSize {
			at := l.Slot.Begin + mapping.HostAddr(offset)
			c.plan(a.kind, a.holder, mapping.Range{Begin: at, End: at + shadow.WordSize}, l.DeviceWord(offset, host, target), l.Label)
		}
	}
}

func (c *Construct) attachPrivate(l *mapping.Link, target *mapping.Entry) {
	item := c.list.PrivateHolder(l)
	it := &c.list.Items[item]
	host := c.source.Origin(it.Label, it.Range).Bytes(it.Range.Begin, l.Slot)
	c.lane.Store(c.places[item].device+devices.Addr(l.Slot.Begin-it.Range.Begin), l.DeviceWord(0, host, target))
}
