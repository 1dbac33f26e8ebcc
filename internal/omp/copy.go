package omp

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/tools/event"
)

// A Place is an address on a device or on the host.
type Place struct {
	Address uint64
	Device  int64
}

// Memcpy is omp_target_memcpy, with the offsets already added.
func (r *Runtime) Memcpy(caller Caller, dst, src Place, size uint64) Status {
	const routine = "omp_target_memcpy"
	if err := checkLength(size); err != nil {
		return r.failed(routine, err)
	}
	return r.copy(caller, routine, offload.OneRun(dst.Address, src.Address, size), dst.Device, src.Device)
}

const rectRoutine = "omp_target_memcpy_rect"

// MemcpyRect is omp_target_memcpy_rect.
func (r *Runtime) MemcpyRect(caller Caller, rect *abi.Rect) Status {
	to, from, err := rect.Sections()
	if err != nil {
		return r.failed(rectRoutine, err)
	}
	c := &offload.Copy{Runs: to.Runs(), RunSize: to.Run, At: func(run uint64) (dst, src uint64) { return to.At(run), from.At(run) }}
	return r.copy(caller, rectRoutine, c, rect.Dst.Device, rect.Src.Device)
}

// CheckRect reports what MemcpyRect would of bad arguments.
func (r *Runtime) CheckRect(rect *abi.Rect) Status {
	_, _, err := rect.Sections()
	return r.failed(rectRoutine, err)
}

func (r *Runtime) copy(caller Caller, routine string, c *offload.Copy, dst, src int64) Status {
	var err error
	if c.Dst, err = r.device(dst); err == nil {
		c.Src, err = r.device(src)
	}
	switch {
	case err != nil:
	case r.IsObserved() && (c.Dst != nil || c.Src != nil):
		err = r.copyObserved(caller, routine, c)
	default:
		err = r.thread(caller.Thread).Copy(c)
	}
	return r.failed(routine, err)
}

func (r *Runtime) copyObserved(caller Caller, routine string, whole *offload.Copy) error {
	for run := range whole.Runs {
		dst, src := whole.At(run)
		c, size := offload.OneRun(dst, src, whole.RunSize), whole.RunSize
		c.Dst, c.Src = whole.Dst, whole.Src
		d, e := c.Dst, &event.Event{Kind: event.Upload, Device: devices.Addr(dst), Host: rangeOf(src, size), Size: size}
		if c.Dst == nil {
			d, e = c.Src, &event.Event{Kind: event.Download, Device: devices.Addr(src), Host: rangeOf(dst, size), Size: size}
		} else if c.Src != nil {
			e = &event.Event{Kind: event.Copy, Device: devices.Addr(dst), Source: devices.Addr(src), SourceDevice: c.Src.Number, Size: size}
		}
		if err := r.site(caller, routine, d).During(e, func() error { return r.thread(caller.Thread).Copy(c) }); err != nil {
			return err
		}
	}
	return nil
}
