package omp

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/tools/event"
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

// IsAccessible is omp_target_is_accessible: OK means that kernels can use the host's own bytes.
func (r *Runtime) IsAccessible(address mapping.HostAddr, size uint64, number int64) Status {
	d, err := r.device(number)
	if err != nil {
		return r.failed("omp_target_is_accessible", err)
	}
	if d == nil || d.Info().SharesHostMemory {
		r.site(Caller{}, "", d).Note(&event.Event{Kind: event.Accessible, Host: rangeOf(uint64(address), size)})
		return OK
	}
	if native, ok := d.Driver.(devices.HostMemory); ok && native.Reaches(uintptr(address), size) {
		return OK
	}
	return Failed
}

// MappedPointer is omp_get_mapped_ptr. It returns 0 for what is not mapped.
// A tool's callback must not wait for the transfer that it is being told of.
func (r *Runtime) MappedPointer(address mapping.HostAddr, number int64, inCallback bool) devices.Addr {
	d, err := r.device(number)
	if err != nil {
		return 0
	} else if d == nil {
		return devices.Addr(address)
	}
	if inCallback {
		if e := d.Table().At(address); e == nil || e.State().Stage() == mapping.Filling {
			return 0
		}
	}
	mapped, _ := d.Translate(address)
	return mapped
}

var errHostDevice = errors.New("this needs a device other than the host")

func (r *Runtime) realDevice(number int64) (*offload.Device, error) {
	d, err := r.device(number)
	if err == nil && d == nil {
		err = errHostDevice
	}
	return d, err
}

// Associate is omp_target_associate_ptr, with the offset already added.
func (r *Runtime) Associate(caller Caller, address mapping.HostAddr, block devices.Addr, size uint64, number int64) Status {
	const routine = "omp_target_associate_ptr"
	d, err := r.realDevice(number)
	if err == nil && (address == 0 || block == 0) {
		err = fmt.Errorf("the host pointer %#x or the device pointer %#x is null", address, block)
	}
	if err == nil {
		e := &event.Event{Kind: event.Associate, Host: rangeOf(uint64(address), size), Device: block, Size: size}
		err = r.site(caller, routine, d).During(e, func() error { return d.Associate(e.Host, block, nil) })
	}
	return r.failed(routine, err)
}

// Disassociate is omp_target_disassociate_ptr.
func (r *Runtime) Disassociate(caller Caller, address mapping.HostAddr, number int64) Status {
	const routine = "omp_target_disassociate_ptr"
	d, err := r.realDevice(number)
	if err == nil {
		e := &event.Event{Kind: event.Disassociate, Host: rangeOf(uint64(address), 0)}
		entry := d.Table().At(address)
		if entry != nil && entry.Storage() == mapping.Associated {
			e.Host, e.Device, e.Size = entry.Range(), entry.Translate(address), entry.Range().Size()
		}
		err = r.site(caller, routine, d).During(e, func() error { return d.Disassociate(address) })
		if err != nil && entry != nil && entry.State().Hold() > 0 { // scripts match LLVM's words
			return r.failed("Trying to disassociate a pointer with a non-zero hold reference count: "+routine, err)
		}
	}
	return r.failed(routine, err)
}
