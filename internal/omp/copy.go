package omp

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// A Place is an address on a device or on the host.
type Place struct {
	Address uint64
	Device  int64
}

// Memcpy is omp_target_memcpy, with the offsets already added.
func (r *Runtime) Memcpy(caller Caller, dst, src Place, size uint64) Status {
	c := copier{routine: "omp_target_memcpy", to: abi.Section{First: dst.Address, Run: size}, from: abi.Section{First: src.Address, Run: size}}
	return r.copy(caller, &c, dst.Device, src.Device, checkLength(size))
}

const rectRoutine = "omp_target_memcpy_rect"

// MemcpyRect is omp_target_memcpy_rect.
func (r *Runtime) MemcpyRect(caller Caller, rect *abi.Rect) Status {
	to, from, err := rect.Sections()
	return r.copy(caller, &copier{routine: rectRoutine, to: to, from: from}, rect.Dst.Device, rect.Src.Device, err)
}

// CheckRect reports what MemcpyRect would of bad arguments.
func (r *Runtime) CheckRect(rect *abi.Rect) Status {
	_, _, err := rect.Sections()
	return r.failed(rectRoutine, err)
}

// A copier moves a section between two devices, either of which may be the host (nil).
type copier struct {
	routine  string
	to, from abi.Section
	thread   *thread
	dst, src *device
}

func (r *Runtime) copy(caller Caller, c *copier, dst, src int64, err error) Status {
	c.thread = r.thread(caller.Thread)
	if err == nil {
		c.dst, err = r.device(dst)
	}
	if err == nil {
		c.src, err = r.device(src)
	}
	switch {
	case err != nil || c.to.Run == 0:
	case r.IsObserved() && (c.dst != nil || c.src != nil):
		err = r.copyObserved(caller, c)
	default:
		err = c.copy()
	}
	return r.failed(c.routine, err)
}

func (r *Runtime) copyObserved(caller Caller, whole *copier) error {
	c, size := *whole, whole.to.Run
	for run := range whole.to.Runs() {
		dst, src := whole.to.At(run), whole.from.At(run)
		d, e := c.dst, &event.Event{Kind: event.Upload, Device: devices.Addr(dst), Host: rangeOf(src, size), Size: size}
		if c.dst == nil {
			d, e = c.src, &event.Event{Kind: event.Download, Device: devices.Addr(src), Host: rangeOf(dst, size), Size: size}
		} else if c.src != nil {
			e = &event.Event{Kind: event.Copy, Device: devices.Addr(dst), Source: devices.Addr(src), SourceDevice: c.src.number, Size: size}
		}
		c.to, c.from = abi.Section{First: dst, Run: size}, abi.Section{First: src, Run: size}
		if err := r.site(caller, c.routine, d).During(e, c.copy); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) copy() error {
	size := c.to.Run
	switch {
	case c.dst == nil && c.src == nil:
		for run := range c.to.Runs() {
			dst, src := c.to.At(run), c.from.At(run)
			copy(raw.Bytes(dst, size), raw.Bytes(src, size))
		}
		return nil
	case c.src == nil:
		return c.each(c.dst, func(lane *queue.Lane, dst, src uint64) {
			lane.Upload(devices.Addr(dst), raw.Bytes(src, size), shadow.Mask{})
		})
	case c.dst == nil:
		return c.each(c.src, func(lane *queue.Lane, dst, src uint64) {
			lane.Download(raw.Bytes(dst, size), devices.Addr(src), shadow.Mask{})
		})
	case c.dst == c.src:
		return c.each(c.dst, func(lane *queue.Lane, dst, src uint64) { lane.Copy(devices.Addr(dst), devices.Addr(src), size) })
	case c.src.isHost():
		return (&copier{to: c.to, from: c.from, thread: c.thread, dst: c.dst}).copy() // its memory is in the host's address space
	case c.dst.isHost():
		return (&copier{to: c.to, from: c.from, thread: c.thread, src: c.src}).copy()
	}
	return c.each(c.dst, func(lane *queue.Lane, dst, src uint64) {
		lane.CopyFrom(devices.Addr(dst), c.src.driver, devices.Addr(src), size)
	})
}

func (c *copier) each(d *device, issue func(lane *queue.Lane, dst, src uint64)) error {
	return c.thread.run(d, queue.Issue(func(lane *queue.Lane) {
		for run := range c.to.Runs() {
			dst, src := c.to.At(run), c.from.At(run)
			issue(lane, dst, src)
		}
	}))
}
