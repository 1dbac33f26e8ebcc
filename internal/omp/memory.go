package omp

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// blockAlign is the alignment of omp_target_alloc: that of the widest vector type.
const blockAlign = 64

// Alloc is omp_target_alloc. For the host's number it returns FallBack. Running
// out of memory is an answer that programs test for, so it prints nothing.
func (r *Runtime) Alloc(thread, size uint64, number int64) (block devices.Addr, _ Status) {
	d, err := r.device(number)
	switch {
	case err != nil:
		return 0, r.failed("omp_target_alloc", err)
	case d == nil:
		return 0, FallBack
	case size == 0 || size >= uint64(mapping.AddressLimit):
		return 0, Failed
	}
	size = (size + blockAlign - 1) &^ (blockAlign - 1)
	var allocErr error
	err = r.thread(thread).run(d, queue.Issue(func(lane *queue.Lane) { block, allocErr = lane.Alloc(size) }))
	if err = errors.Join(err, allocErr); errors.Is(err, devices.ErrOutOfMemory) {
		return 0, Failed
	} else if err != nil {
		return 0, r.failed("omp_target_alloc", err)
	}
	d.blocks.Store(block, size)
	return block, OK
}

// Free is omp_target_free. For the host's number it returns FallBack.
func (r *Runtime) Free(thread uint64, block devices.Addr, number int64) Status {
	d, err := r.device(number)
	if err != nil {
		return r.failed("omp_target_free", err)
	} else if d == nil {
		return FallBack
	}
	size, known := d.blocks.LoadAndDelete(block)
	if !known {
		return r.failed("omp_target_free", fmt.Errorf(
			"%#x is not a live block of device %d: it was freed already, or came from elsewhere", block, d.number))
	}
	return r.failed("omp_target_free", r.thread(thread).run(d, queue.Issue(func(lane *queue.Lane) { lane.Free(block, size) })))
}

// A Place is an address on a device or on the host.
type Place struct {
	Address uint64
	Device  int64
}

// Memcpy is omp_target_memcpy, with the offsets already added.
func (r *Runtime) Memcpy(thread uint64, dst, src Place, size uint64) Status {
	c, err := r.newCopier(thread, dst, src)
	if err == nil && size >= uint64(mapping.AddressLimit) {
		err = fmt.Errorf("%d bytes is not a valid length", int64(size))
	}
	if err == nil {
		err = c.copy([]piece{{dst.Address, src.Address, size}})
	}
	return r.failed("omp_target_memcpy", err)
}

// A copier moves bytes between two devices, either of which may be the host (nil).
type copier struct {
	thread   *thread
	dst, src *device
}

type piece struct{ dst, src, size uint64 }

func (r *Runtime) newCopier(thread uint64, dst, src Place) (c copier, err error) {
	c.thread = r.thread(thread)
	if c.dst, err = r.device(dst.Device); err == nil {
		c.src, err = r.device(src.Device)
	}
	return c, err
}

func (c *copier) copy(pieces []piece) error {
	switch {
	case c.dst == nil && c.src == nil:
		for _, p := range pieces {
			copy(raw.Bytes(p.dst, p.size), raw.Bytes(p.src, p.size))
		}
		return nil
	case c.src == nil:
		return c.each(c.dst, pieces, func(lane *queue.Lane, p piece) {
			lane.Upload(devices.Addr(p.dst), raw.Bytes(p.src, p.size), shadow.Mask{})
		})
	case c.dst == nil:
		return c.each(c.src, pieces, func(lane *queue.Lane, p piece) {
			lane.Download(raw.Bytes(p.dst, p.size), devices.Addr(p.src), shadow.Mask{})
		})
	case c.dst == c.src:
		return c.each(c.dst, pieces, func(lane *queue.Lane, p piece) {
			lane.Copy(devices.Addr(p.dst), devices.Addr(p.src), p.size)
		})
	}
	for _, p := range pieces {
		if err := c.relay(p); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) each(d *device, pieces []piece, issue func(*queue.Lane, piece)) error {
	return c.thread.run(d, queue.Issue(func(lane *queue.Lane) {
		for _, p := range pieces {
			issue(lane, p)
		}
	}))
}

// relaySize stays in the cache between the copy in and the copy out.
const relaySize = 512 << 10

// relay copies from one device to another through the host.
func (c *copier) relay(p piece) error {
	if c.thread.relay == nil {
		c.thread.relay = make([]byte, relaySize)
	}
	for done := uint64(0); done < p.size; done += relaySize {
		buffer := c.thread.relay[:min(relaySize, p.size-done)]
		err := c.thread.run(c.src, queue.Issue(func(lane *queue.Lane) {
			lane.Download(buffer, devices.Addr(p.src+done), shadow.Mask{})
		}))
		if err != nil {
			return err
		}
		err = c.thread.run(c.dst, queue.Issue(func(lane *queue.Lane) {
			lane.Upload(devices.Addr(p.dst+done), buffer, shadow.Mask{})
		}))
		if err != nil {
			return err
		}
	}
	return nil
}
