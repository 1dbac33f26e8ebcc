package construct

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/shadow"
)

// An Item is one list item, as the compilers lower it.
type Item struct {
	Base, Begin mapping.HostAddr
	Size        uint64
	Type        mapping.Type
	Label       uintptr // tells the Source which variable this is
}

// Bits of our own, above those that the compilers use for types.
const (
	// CompilerBits are the bits of a compiler's type that an Item may have.
	CompilerBits mapping.Type = 1<<32 - 1

	// goHeader marks the link of a Go pointer, string or slice.
	goHeader mapping.Type = 1 << 32
	// Peek marks an item that is only translated: it maps and counts nothing.
	Peek mapping.Type = 1 << 33
	// pointerHalf marks the pointer of a PtrAndObj item, which follows its pointee.
	pointerHalf mapping.Type = 1 << 34

	unmapped = mapping.Literal | mapping.Private
)

type item struct {
	span   mapping.Range
	base   mapping.HostAddr
	typ    mapping.Type
	label  uintptr
	use    int32        // index in uses, or none
	device devices.Addr // of span.Begin, for a Private or ReturnParam item that has one
}

// loose reports whether the item refers to whatever the others have mapped.
func (it *item) loose() bool { return it.span.Begin == it.span.End || it.typ.Has(Peek) }

// A link is a pointer that may have to be attached.
type link struct {
	slot    mapping.Range // the pointer, or the descriptor that starts with it
	pointee mapping.HostAddr
	length  uint64 // of a goHeader link
	typ     mapping.Type
	label   uintptr
	item    int32 // of a PtrAndObj link: the pointee's item; otherwise none

	holder, target int32 // the uses that hold slot and pointee, once resolved
}

// Add appends a list item and returns its index for DeviceBase.
//
// It ignores MEMBER_OF. A member lies in its parent's entry, and counts change
// once per entry, so the rules need not know which item is whose member.
func (c *Construct) Add(in *Item) int {
	index := len(c.items)
	t := in.Type & (CompilerBits | Peek)
	if t.Has(mapping.Literal) && !t.Has(mapping.PtrAndObj) {
		c.addItem(in.Base, mapping.Range{}, t, in.Label)
		return index
	}
	span := mapping.Range{Begin: in.Begin, End: in.Begin + mapping.HostAddr(in.Size)}
	if !t.Has(mapping.Attach) && in.Size > 0 && (in.Begin == 0 || span.End < in.Begin || span.End > mapping.AddressLimit) {
		_ = c.failOn(in.Label, span, "map", ErrInvalidRange)
		return index
	}
	switch {
	case !t.Has(mapping.Attach | mapping.PtrAndObj):
		c.addItem(in.Base, span, t, in.Label)
	case t.Has(mapping.Attach):
		// map(p[2:4]) is (p, &p[2], 16, to) and then (&p, &p[2], 8, attach).
		slot := c.addLink(in, t, max(in.Size, shadow.WordSize), none)
		if t.Has(mapping.Private) {
			c.addItem(in.Base, slot, t|mapping.To, in.Label)
		}
	case t.Has(mapping.Literal):
		// A lambda's capture: the field at the base refers to the object at begin.
		// For a captured this, clang gives the field's own address instead, and LLVM
		// leaves the host's pointer in place.
		if in.Begin == in.Base {
			in.Begin = *raw.Pointer[mapping.HostAddr](in.Base)
		}
		c.addLink(in, t, shadow.WordSize, none)
	default:
		// map(s.p[0:4]) in a mapper is (&s.p, s.p, 16, to|PtrAndObj).
		c.addItem(*raw.Pointer[mapping.HostAddr](in.Base), span, t, in.Label)
		if slot := c.addLink(in, t, shadow.WordSize, int32(index)); c.kind != Update {
			c.addItem(in.Base, slot, pointerHalf|t&mapping.OmpxHold, in.Label)
		}
	}
	return index
}

// extend adds an element to a list and returns it with stale contents, for the
// caller to fill in. Appending a literal builds it on the stack and copies it with
// wider loads, which stalls the processor: a third of a small region's time.
func extend[T any](list *[]T) *T {
	if n := len(*list); n < cap(*list) {
		*list = (*list)[:n+1]
	} else {
		*list = append(*list, *new(T))
	}
	return &(*list)[len(*list)-1]
}

func (c *Construct) addItem(base mapping.HostAddr, span mapping.Range, t mapping.Type, label uintptr) {
	it := extend(&c.items)
	it.span, it.base, it.typ, it.label, it.use, it.device = span, base, t, label, none, 0
	c.types |= t
}

func (c *Construct) addLink(in *Item, t mapping.Type, width uint64, pointeeItem int32) mapping.Range {
	slot := mapping.Range{Begin: in.Base, End: in.Base + mapping.HostAddr(width)}
	if c.kind == Enter || c.kind == Region {
		l := extend(&c.links)
		l.slot, l.pointee, l.typ, l.label, l.item = slot, in.Begin, t, in.Label, pointeeItem
		c.types |= t & (mapping.Always | mapping.PtrAndObj)
	}
	return slot
}

// AddHeader appends the attachment of the Go pointer, string or slice in slot. On
// the device it will refer to length elements at pointee. A slice's capacity there
// is its length, so that no kernel can reslice beyond what was mapped.
func (c *Construct) AddHeader(slot mapping.Range, pointee mapping.HostAddr, length uint64, label uintptr) {
	if c.kind == Enter || c.kind == Region {
		c.addLink(&Item{Base: slot.Begin, Begin: pointee, Label: label}, mapping.PtrAndObj|goHeader, slot.Size(), none)
		c.links[len(c.links)-1].length = length
	}
}

// AddMapped appends an item that has a user-defined mapper, and the components
// that the mapper made of it. It returns the item's index for DeviceBase, and
// overwrites the types of both.
//
// The compiler hands the item's map type down to the components, but not its
// modifiers, nor delete. They apply all the same (OpenMP 5.2, section 5.8.8).
func (c *Construct) AddMapped(in *Item, components []Item) int {
	inherited := in.Type & (mapping.Always | mapping.Close | mapping.OmpxHold | mapping.Delete)
	for i := range components {
		component := &components[i]
		component.Type = component.Type&CompilerBits&^(mapping.TargetParam|mapping.ReturnParam) | inherited
		if !component.Type.Has(mapping.PtrAndObj) {
			component.Type |= in.Type & mapping.Implicit
		}
		if i == 0 {
			component.Type |= in.Type & mapping.Present
		}
		if component.Label == 0 {
			component.Label = in.Label
		}
		c.Add(component)
	}
	if in.Type.Has(mapping.PtrAndObj) || in.Type.Has(mapping.TargetParam|mapping.ReturnParam) {
		in.Type = in.Type&(mapping.PtrAndObj|mapping.TargetParam|mapping.ReturnParam|mapping.OmpxHold) | mapping.Implicit | Peek
		return c.Add(in)
	}
	return len(c.items)
}

// Ignore takes the given bits from the types of all the items so far.
func (c *Construct) Ignore(bits mapping.Type) {
	for i := range c.items {
		c.items[i].typ &^= bits
	}
	c.types &^= bits
}

// keepAddresses makes DeviceBase work after the construct has let go of its entries.
func (c *Construct) keepAddresses() {
	for i := range c.items {
		if it := &c.items[i]; it.typ.Has(mapping.ReturnParam) && it.use != none {
			it.device, it.use = c.uses[it.use].entry.Translate(it.span.Begin), none
		}
	}
}

// DeviceBase returns the device address that corresponds to the base of a
// ReturnParam item after an Enter, or of any item during a Region's kernel. What
// is not mapped keeps its host address.
func (c *Construct) DeviceBase(index int) (address uint64, mapped bool) {
	switch it := &c.items[index]; {
	case it.use != none:
		return uint64(c.uses[it.use].entry.Translate(it.base)), true
	case it.device != 0:
		return uint64(it.device) + uint64(it.base-it.span.Begin), true
	case it.typ.Has(mapping.Nullify):
		return 0, false
	default:
		return uint64(it.base), false
	}
}
