//go:build linux && cgo

package cuda

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"sync/atomic"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/internal/pool"
	"github.com/ferry/ferry/internal/trace/probe"
)

const (
	page = 2 << 20 // the unit in which the driver maps memory
	// Beyond this a block is rounded to a page, and not by up to a quarter to a class.
	maxClassed = 64 << 20
	// Idle blocks may hold this part of the device, up to so many bytes. Other ranks and the
	// program's libraries need the rest, and cannot make ferry give any back.
	idleShare, defaultMaxIdle = 256, 64 << 20
	driverAlign               = 256
)

// A memoryPool keeps a device's free memory, since cuMemAlloc is slow and cuMemFree
// waits for the whole device. A stream meets others here only for a block above
// maxSlabbed or for another slab, and takes a lock only if the driver has to be asked.
type memoryPool struct {
	device    *device
	bases     probe.Registry[devices.Addr, devices.Addr] // what the driver returned, by aligned address
	idle      probe.Registry[uint64, *pool.Stack[devices.Addr]]
	idleBytes atomic.Int64

	maxSlabbed, maxKept uint64 // sizes of blocks
	maxIdle             int64

	slabs probe.Registry[devices.Addr, *slab]
	roomy pool.Stack[*slab]
}

// newMemoryPool returns a pool that keeps every freed block of up to keptBlock bytes.
// If that is negative, it keeps a small share of the device.
func newMemoryPool(d *device, keptBlock int) *memoryPool {
	p := &memoryPool{
		device: d, bases: probe.NewRegistry[devices.Addr, devices.Addr]("GPU allocations"),
		idle: probe.NewRegistry[uint64, *pool.Stack[devices.Addr]]("idle GPU blocks"), slabs: probe.NewRegistry[devices.Addr, *slab]("slabs"),
		maxKept: uint64(keptBlock), maxIdle: math.MaxInt64,
	}
	if keptBlock < 0 {
		p.maxIdle = int64(min(d.totalMemory/idleShare, defaultMaxIdle))
		p.maxKept = uint64(p.maxIdle / 2)
	}
	p.maxSlabbed = min(maxSmall, p.maxKept)
	return p
}

func rounded(size uint64) uint64 {
	if size > maxClassed {
		return (size + page - 1) &^ (page - 1)
	}
	return pool.ClassSize(pool.Class(size))
}

func (p *memoryPool) allocLarge(size uint64) (devices.Addr, error) {
	if size > p.device.totalMemory {
		return 0, fmt.Errorf("%w: the device has %d bytes in all", devices.ErrOutOfMemory, p.device.totalMemory)
	}
	if size > p.maxKept {
		return p.take(size, 1<<bits.TrailingZeros64(size|devices.MaxAlign))
	}
	size = rounded(size)
	if idle, ok := p.idle.Load(size); ok {
		if block := idle.Pop(); block != 0 {
			p.idleBytes.Add(-int64(size))
			return block, nil
		}
	}
	return p.take(size, devices.MaxAlign)
}

func (p *memoryPool) freeLarge(block devices.Addr, size uint64) {
	if size > p.maxKept {
		_ = p.giveBack(block)
		return
	}
	if size = rounded(size); p.idleBytes.Add(int64(size)) > p.maxIdle {
		p.trimLarge()
	}
	idle, ok := p.idle.Load(size)
	if !ok {
		idle, _ = p.idle.LoadOrStore(size, new(pool.Stack[devices.Addr]))
	}
	idle.Push(block)
}

// take gets an aligned block from the driver. That promises driverAlign, and in
// practice starts whole pages on a page, where padding would cost one more.
func (p *memoryPool) take(size uint64, align devices.Addr) (devices.Addr, error) {
	padding := uint64(align)
	if align <= driverAlign || size%page == 0 {
		padding = 0
	}
	for ; ; padding = uint64(align) {
		base, err := p.retrying(cuMemAlloc, uintptr(size+padding))
		if err != nil {
			return 0, err
		}
		if block := (base + align - 1) &^ (align - 1); uint64(block-base) <= padding {
			p.bases.Store(block, base)
			return block, nil
		}
		_ = p.device.call(cuMemFree, uintptr(base))
	}
}

// retrying allocates, and gives the idle memory back before it accepts a refusal.
func (p *memoryPool) retrying(alloc *function, args ...uintptr) (devices.Addr, error) {
	block, err := get[devices.Addr](p.device.context, alloc, args...)
	if errors.Is(err, devices.ErrOutOfMemory) {
		p.device.ReleaseIdleMemory()
		return get[devices.Addr](p.device.context, alloc, args...)
	}
	return block, err
}

// ReleaseIdleMemory implements platform.Pausing.
func (d *device) ReleaseIdleMemory() {
	d.pool.trimLarge()
	d.pool.trimSlabs()
}

func (p *memoryPool) giveBack(block devices.Addr) error {
	base, _ := p.bases.Delete(block)
	return p.device.call(cuMemFree, uintptr(base))
}

func (p *memoryPool) trimLarge() {
	p.idle.Range(func(size uint64, idle *pool.Stack[devices.Addr]) bool {
		for block := idle.Pop(); block != 0; block = idle.Pop() {
			p.idleBytes.Add(-int64(size))
			_ = p.giveBack(block)
		}
		return true
	})
}

func (p *memoryPool) close() (err error) {
	p.bases.Range(func(block, _ devices.Addr) bool {
		err = p.giveBack(block)
		return err == nil
	})
	return err
}
