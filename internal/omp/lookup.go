package omp

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/mapping"
)

// IsPresent is omp_target_is_present: OK means present, and Failed absent.
func (r *Runtime) IsPresent(address mapping.HostAddr, number int64) Status {
	d, err := r.device(number)
	switch {
	case err != nil:
		return r.failed("omp_target_is_present", err)
	case d == nil || d.Table().At(address) != nil:
		return OK
	}
	return Failed
}

// MappedPointer is omp_get_mapped_ptr. It returns 0 for what is not mapped.
func (r *Runtime) MappedPointer(address mapping.HostAddr, number int64) devices.Addr {
	d, err := r.device(number)
	if err != nil {
		return 0
	} else if d == nil {
		return devices.Addr(address)
	}
	mapped, _ := d.Translate(address)
	return mapped
}

var errHostDevice = errors.New("the host is not a device that storage can be associated on")

func (r *Runtime) realDevice(number int64) (*device, error) {
	d, err := r.device(number)
	if err == nil && d == nil {
		err = errHostDevice
	}
	return d, err
}

// Associate is omp_target_associate_ptr, with the offset already added.
func (r *Runtime) Associate(address mapping.HostAddr, block devices.Addr, size uint64, number int64) Status {
	d, err := r.realDevice(number)
	if err == nil && (address == 0 || block == 0) {
		err = fmt.Errorf("the host pointer %#x or the device pointer %#x is null", address, block)
	}
	if err == nil {
		err = d.Associate(mapping.Range{Begin: address, End: address + mapping.HostAddr(size)}, block, nil)
	}
	return r.failed("omp_target_associate_ptr", err)
}

// Disassociate is omp_target_disassociate_ptr.
func (r *Runtime) Disassociate(address mapping.HostAddr, number int64) Status {
	d, err := r.realDevice(number)
	if err == nil {
		err = d.Disassociate(address)
	}
	return r.failed("omp_target_disassociate_ptr", err)
}
