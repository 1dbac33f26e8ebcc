package omp

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// Alloc is omp_target_alloc. For the host's number it returns FallBack. Running
// out of memory is an answer that programs test for, so it prints nothing.
func (r *Runtime) Alloc(caller Caller, kind offload.Memory, size uint64, number int64) (devices.Addr, Status) {
	const routine = "omp_target_alloc"
	d, err := r.device(number)
	switch {
	case err != nil:
		return 0, r.failed(routine, err)
	case d == nil:
		return 0, FallBack
	case size == 0 || size >= uint64(mapping.AddressLimit):
		return 0, Failed
	}
	e := &event.Event{Kind: event.Allocate, Size: size}
	err = r.site(caller, routine, d).During(e, func() (err error) {
		e.Device, err = r.thread(caller.Thread).Alloc(d, kind, size, e.IsExact)
		return err
	})
	if errors.Is(err, devices.ErrOutOfMemory) {
		return 0, Failed
	} else if err != nil {
		return 0, r.failed(routine, err)
	}
	return e.Device, OK
}

// Free is omp_target_free. For the host's number it returns FallBack.
func (r *Runtime) Free(caller Caller, address devices.Addr, number int64) Status {
	const routine = "omp_target_free"
	d, err := r.device(number)
	if err != nil {
		return r.failed(routine, err)
	} else if d == nil {
		return FallBack
	}
	e := &event.Event{Kind: event.Free, Device: address, Size: d.BlockSize(address)}
	return r.failed(routine, r.site(caller, routine, d).During(e, func() error { return r.thread(caller.Thread).Free(d, address) }))
}

// Memset is omp_target_memset. For the host's number it returns FallBack.
func (r *Runtime) Memset(caller Caller, address devices.Addr, value byte, size uint64, number int64) Status {
	const routine = "omp_target_memset"
	d, err := r.device(number)
	if err = errors.Join(err, checkLength(size)); err != nil {
		return r.failed(routine, err)
	} else if d == nil {
		return FallBack
	}
	return r.failed(routine, r.site(caller, routine, d).During(&event.Event{Kind: event.Fill, Device: address, Size: size}, func() error {
		return r.thread(caller.Thread).Run(d, queue.Issue(func(lane *queue.Lane) { lane.Fill(address, value, size) }))
	}))
}

// Pin is llvm_omp_target_lock_mem.
func (r *Runtime) Pin(address uintptr, size uint64, number int64) Status {
	return r.pinning("llvm_omp_target_lock_mem", number, func(native devices.HostMemory) error { return native.Pin(address, size) })
}

// Unpin is llvm_omp_target_unlock_mem.
func (r *Runtime) Unpin(address uintptr, number int64) Status {
	return r.pinning("llvm_omp_target_unlock_mem", number, func(native devices.HostMemory) error { return native.Unpin(address) })
}

// pinning has nothing to do on a device that copies with the host's processors.
func (r *Runtime) pinning(routine string, number int64, change func(devices.HostMemory) error) Status {
	d, err := r.device(number)
	if err == nil && d != nil {
		if native, ok := d.Driver.(devices.HostMemory); ok {
			err = change(native)
		}
	}
	return r.failed(routine, err)
}

func checkLength(size uint64) error {
	if size >= uint64(mapping.AddressLimit) {
		return fmt.Errorf("%d bytes is not a valid length", int64(size))
	}
	return nil
}

func rangeOf(address, size uint64) mapping.Range {
	return mapping.Range{Begin: mapping.HostAddr(address), End: mapping.HostAddr(address + size)}
}
