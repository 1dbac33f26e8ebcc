package omp

import (
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/mapping"
)

// use_device_ptr and use_device_addr get their results in the bases of their rows,
// and the end of the target data passes the same rows again. Where a base was the
// address of a pointer, the end needs that address to release the pointer, and must
// not take the device address for it. So the runtime keeps it meanwhile. It goes by
// the place of the row, since a task may end on another thread.

// A returnParam ties a row of the program's arrays to its item in the construct.
type returnParam struct{ row, item int }

// returnAddresses ends a target data's beginning.
func (d *directive) returnAddresses(call *abi.Call) {
	bases, _, _, types := call.Maps.Columns()
	for _, p := range d.returns {
		if mapping.Type(types[p.row]).Has(mapping.PtrAndObj) {
			d.runtime.overwritten.Store(call.Maps.PlaceOf(p.row), mapping.HostAddr(bases[p.row]))
		}
		bases[p.row] = uintptr(d.DeviceBase(p.item))
	}
}

// recoverBase mends a row that has returned an address, and the components
// to which its mapper has passed that address on. Without a record, the row names no pointer.
func (d *directive) recoverBase(place uintptr, row *mapping.Row, components []mapping.Row) {
	pointer, known := d.runtime.overwritten.Delete(place)
	mend := func(it *mapping.Row) {
		if it.Base = pointer; !known {
			it.Base, it.Type = it.Begin, it.Type&^mapping.PtrAndObj
		}
	}
	for i := range components {
		if c := &components[i]; c.Base == row.Base && c.Type.Has(mapping.ReturnParam) && c.Type.Has(mapping.PtrAndObj) {
			mend(c)
		}
	}
	mend(row)
}
