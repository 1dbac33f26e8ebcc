package omp

import (
	"unsafe"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/mapping"
)

// maxRuns bounds the memory that strided updates take. A directive with more goes in parts.
const maxRuns = 1 << 16

// A rowCursor says where the next part of a directive begins. Its run is 0 if there is none.
type rowCursor struct {
	row int
	run uint64
}

// AddItems implements construct.Source.
func (d *directive) AddItems(list *mapping.List) error {
	call := d.call
	d.returns = d.returns[:0]
	bases, begins, sizes, types := call.Maps.Columns()
	var row mapping.Row
	for i := d.next.row; i < len(bases); i++ {
		row.Base, row.Begin, row.Size = mapping.HostAddr(bases[i]), mapping.HostAddr(begins[i]), sizes[i]
		row.Type, row.Label = mapping.Type(types[i]), call.Maps.Name(i)
		if types[i]&abi.NonContiguous != 0 && call.Directive == abi.DataUpdate {
			if err := d.addSection(list, i, &row); err != nil || d.next.run != 0 {
				return err
			}
			continue
		}
		if row.Type.Has(mapping.Attach) && d.runtime.settings.AttachAlways {
			row.Type |= mapping.Always
		}
		var components []mapping.Row
		hasMapper := call.Maps.HasMapper(i)
		if hasMapper {
			components = asRows(call.ComponentsOf(i))
		}
		if call.Directive == abi.DataEnd && row.Type.Has(mapping.ReturnParam) && row.Type.Has(mapping.PtrAndObj) {
			d.recoverBase(call.Maps.PlaceOf(i), &row, components)
		}
		var item int
		if hasMapper {
			item = list.AddMapped(&row, components)
		} else {
			item = list.Add(&row)
		}
		if row.Type.Has(mapping.ReturnParam) && call.Directive == abi.DataBegin {
			d.returns = append(d.returns, returnParam{i, item})
		}
	}
	return nil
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
