package actors

import (
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/mapping"
)

// Translate returns the device address of a mapped host byte. If another thread
// is just mapping that byte, Translate waits until its copy has been made.
func (d *Device) Translate(a mapping.HostAddr) (_ devices.Addr, mapped bool) {
	for e := d.table.At(a); e != nil; e = d.table.At(a) {
		switch e.State().Stage() {
		case mapping.Filling:
			_ = e.Changed(mapping.Filling).Wait()
		case mapping.Gone:
		default:
			// A kept entry may have ended since, and be Filling again.
			if first := e.Translate(e.Range().Begin); first != 0 || e.Storage() != mapping.Allocated {
				return first + devices.Addr(a-e.Range().Begin), true
			}
		}
	}
	return 0, false
}

// Associate maps host storage onto device memory that the caller owns, with an
// infinite count. Repeating an association does nothing. origin may be nil.
func (d *Device) Associate(host mapping.Range, device devices.Addr, origin *mapping.Origin) error {
	if host.End <= host.Begin || host.End > mapping.AddressLimit {
		return fmt.Errorf("%d bytes at %#x is not a valid range of host memory", int64(host.Size()), host.Begin)
	}
	for {
		e, inserted := d.table.Insert(&mapping.Spec{
			Range: host, Base: host.Begin, Storage: mapping.Associated, Device: device, Origin: origin,
		})
		switch {
		case inserted, e.Storage() == mapping.Associated && e.Range() == host && e.Translate(host.Begin) == device:
			return nil
		case e.State().Stage() < mapping.Draining:
			return fmt.Errorf("%v overlaps %v, which is already mapped", host, e.Range())
		}
		_ = e.Changed(mapping.Draining).Wait()
	}
}

// Disassociate ends the association that begins at the given address.
func (d *Device) Disassociate(begin mapping.HostAddr) error {
	e := d.table.At(begin)
	switch {
	case e == nil || e.Storage() != mapping.Associated:
		return fmt.Errorf("%#x is not associated with device memory", begin)
	case e.Range().Begin != begin:
		return fmt.Errorf("%#x is not the first byte of the association %v", begin, e.Range())
	}
	state, evicted := e.Evict()
	if !evicted {
		return fmt.Errorf("the association %v is held by an ompx_hold map, or was just ended", e.Range())
	}
	if state.Retired() {
		d.Retire(e, nil)
	}
	return nil
}
