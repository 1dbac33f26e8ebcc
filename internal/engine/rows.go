package engine

import (
	"reflect"
	"sync/atomic"

	"github.com/ferry/ferry/internal/construct"
	"github.com/ferry/ferry/internal/engine/deep"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/mapping"
)

// setRows checks the arguments, follows those that need it, and gives each a row.
func (c *call) setRows() (failed int, _ error) {
	n := len(c.args)
	if n >= len(c.infos) { // whole cache lines, with room to give even an empty column an address
		c.infos, c.columns = make([]*deep.Info, n|7+1), make([]uint64, 3*(n|7+1))
	}
	for i := range c.args {
		m := &c.args[i]
		known := c.known.slot(m)
		base, size, t := uint64(uintptr(m.Pointer)), m.Count*known.flatSize, m.Type
		// Most arguments are slices of plain values, with no modifier.
		if known.describes(m) && base != 0 && size != 0 && (t < toFrom || t == toFrom && c.kind != mapping.Update) {
			if c.infos[i] = known.info; c.kind == mapping.Region {
				t |= mapping.TargetParam
			}
		} else if err := c.follow(i); err != nil {
			return i, err
		} else {
			base, t, _ = c.rowOf(i)
			size = m.Count * c.infos[i].Size()
		}
		c.columns[i], c.columns[n+i], c.columns[2*n+i] = base, size, uint64(t)
	}
	c.Rows.Count, c.Rows.Bases, c.Rows.Begins, c.Rows.Sizes, c.Rows.Types = n, &c.columns[0], &c.columns[0], &c.columns[n], &c.columns[2*n]
	c.Rows.Labels = &rowLabels[0]
	return 0, nil
}

// rowOf returns the row of an argument itself, and reports whether it has one. Only a kernel needs
// a row for a map that was followed. A value is in the row's base.
func (c *call) rowOf(i int) (base uint64, t mapping.Type, hasRow bool) {
	m, info := &c.args[i], c.infos[i]
	if c.kind == mapping.Region {
		t = mapping.TargetParam
	}
	switch base = uint64(uintptr(m.Pointer)); {
	case m.Form == FormWord:
		return m.Count, t | mapping.Literal, true
	case m.Form == FormBuffer:
		return uint64(m.Details.View.address()), t | mapping.Literal, true
	case m.Form == FormHandle: // setAddresses has put it there, or will
		return c.columns[i], t | mapping.Literal, true
	case m.Pointer == nil:
		return 0, t | mapping.Literal, true
	case m.Count == 0 || info.Size() == 0:
		return uint64(deep.Nothing()), t | mapping.Literal, true
	case m.Form == FormValue:
		return base, t | mapping.Private | mapping.To, true
	case m.Type.Has(mapping.Private) || info.Flat() && m.Form <= FormPointer:
		return base, t | m.Type, true
	}
	return base, t | mapping.LookupOnly, c.kind == mapping.Region
}

// rowLabels name the arguments themselves, and count down from the top. The walk's count up from 1.
var rowLabels = func() (labels [construct.MaxRows]uint64) {
	for i := range labels {
		labels[i] = ^uint64(i)
	}
	return labels
}()

// originOfRow describes an argument. An Origin serves again once its entry has let go of the memory.
func (c *call) originOfRow(i int) *mapping.Origin {
	m, fresh := &c.args[i], c.infos[i].Origin(c.args[i].Name)
	for len(c.origins) <= i {
		c.origins = append(c.origins, nil)
	}
	o := c.origins[i]
	if c.usesOrigins = true; o == nil || atomic.LoadPointer(&o.Memory) != nil || o.Name != fresh.Name || o.Layout != fresh.Layout {
		o = new(fresh)
		c.origins[i] = o
	}
	atomic.StorePointer(&o.Memory, m.Pointer) // a stale reader may still look
	return o
}

// dropBusyOrigins lets go of those that would keep the program's memory alive.
func (c *call) dropBusyOrigins() {
	for i, o := range c.origins {
		if o != nil && atomic.LoadPointer(&o.Memory) != nil {
			c.origins[i] = nil
		}
	}
	c.usesOrigins = false
}

// knownTypes holds the last answers of the runtime's registry, which takes a fifth of a small region to ask.
type knownTypes [16]knownType

type knownType struct {
	seen     reflect.Type
	form     Form
	info     *deep.Info
	flatSize uint64 // of an element, if such a map is one run of bytes; or else 0
}

func (k *knownTypes) slot(m *Map) *knownType {
	return &k[uint64(raw.Boxed(&m.Seen).Data)*0x9e3779b97f4a7c15>>60]
}

func (k *knownType) describes(m *Map) bool {
	return k.form == m.Form && raw.Boxed(&k.seen).Data == raw.Boxed(&m.Seen).Data
}

// describe returns what is known of the element of m, which has been checked.
func (c *call) describe(m *Map) *deep.Info {
	known := c.known.slot(m)
	if !known.describes(m) {
		info := c.device.runtime.types.Of(m.element())
		*known = knownType{m.Seen, m.Form, info, 0}
		if m.Form <= FormPointer && info.Flat() {
			known.flatSize = info.Size()
		}
	}
	return known.info
}
