package omp

import (
	"unsafe"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/mapping"
)

// maxRuns bounds the memory that strided updates take. A directive with more goes in parts.
const maxRuns = 1 << 16

// A rowCursor says where the next part of a directive begins. Its run is 0 if there is none.
type rowCursor struct {
	row int
	run uint64
}

// setRows offers the construct the rows as they are, unless AddItems would change some.
func (d *directive) setRows(m *abi.Maps) {
	if m.Mappers != 0 || d.runtime.settings.AttachAlways {
		return
	}
	for i := 0; d.kind == abi.DataUpdate && i < int(m.Count); i++ {
		if _, _, _, bits := m.Row(i); mapping.Type(bits).Has(abi.NonContiguous) {
			return
		}
	}
	rows := &d.Rows
	rows.Count, rows.Bases, rows.Begins = int(m.Count), raw.Pointer[uint64](m.Bases), raw.Pointer[uint64](m.Begins)
	rows.Sizes, rows.Types, rows.Labels = raw.Pointer[uint64](m.Sizes), raw.Pointer[uint64](m.Types), raw.Pointer[uint64](m.Names)
}

// AddItems implements construct.Source.
func (d *directive) AddItems(list *mapping.List) error {
	maps := &d.call.Maps
	if maps.Names != 0 && d.Site == nil {
		d.nameRows(d.call)
	}
	special := mapping.Type(abi.NonContiguous) | mapping.ReturnParam
	if d.runtime.settings.AttachAlways {
		special |= mapping.Attach
	}
	var row mapping.Row
	for i := d.next.row; i < int(maps.Count); i++ {
		base, begin, size, bits := maps.Row(i)
		row.Base, row.Begin, row.Size, row.Type, row.Label = mapping.HostAddr(base), mapping.HostAddr(begin), size, mapping.Type(bits), maps.Name(i)
		switch {
		case !row.Type.Has(special) && !maps.HasMapper(i):
			list.Add(&row)
		case row.Type.Has(abi.NonContiguous) && d.kind == abi.DataUpdate:
			if err := d.addSection(list, i, &row); err != nil || d.next.run != 0 {
				return err
			}
		default:
			d.addSpecial(list, i, &row)
		}
	}
	return nil
}

// addSpecial adds a row that has a mapper, returns an address, or depends on a setting.
func (d *directive) addSpecial(list *mapping.List, i int, row *mapping.Row) {
	if row.Type.Has(mapping.Attach) && d.runtime.settings.AttachAlways {
		row.Type |= mapping.Always
	}
	var components []mapping.Row
	hasMapper := d.call.Maps.HasMapper(i)
	if hasMapper {
		components = asRows(d.call.ComponentsOf(i))
		if d.isFortran && d.names != 0 {
			d.nameComponents(components)
		}
	}
	if d.kind == abi.DataEnd && row.Type.Has(mapping.ReturnParam) && row.Type.Has(mapping.PtrAndObj) {
		d.recoverBase(d.call.Maps.PlaceOf(i), row, components)
	}
	var item int
	if hasMapper {
		item = list.AddMapped(row, components)
	} else {
		item = list.Add(row)
	}
	if row.Type.Has(mapping.ReturnParam) && d.kind == abi.DataBegin {
		d.returns = append(d.returns, returnParam{i, item})
	}
}

// addSection adds a row for each run of a strided section, or sets the cursor at the first that has no room.
func (d *directive) addSection(list *mapping.List, i int, row *mapping.Row) error {
	release := d.runtime.releaseAt(d.caller)
	section, err := d.call.Maps.Section(i, release != nil && release.SectionsInBytes)
	if err != nil {
		return err
	}
	row.Type, row.Size = row.Type&^mapping.PtrAndObj, section.Run
	for run, runs := d.next.run, section.Runs(); run < runs; run++ {
		if run > 0 && len(list.Items) >= maxRuns {
			d.next = rowCursor{i, run}
			return nil
		}
		row.Begin = mapping.HostAddr(section.At(run))
		list.Add(row)
	}
	d.next = rowCursor{}
	return nil
}

// asRows views the shim's components as rows. Both are the same five words,
// and a mapper may push millions, so they are not copied.
func asRows(components []abi.Component) []mapping.Row {
	return unsafe.Slice((*mapping.Row)(unsafe.Pointer(unsafe.SliceData(components))), len(components))
}
