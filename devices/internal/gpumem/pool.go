// Package gpumem manages the memory of a device whose every call is slow. It pools the
// allocations, and merges the small copies of a batch.
package gpumem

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
)

// A Source is the driver that a Pool gets its memory from.
type Source struct {
	Alloc func(size uint64) (devices.Addr, error)
	Free  func(devices.Addr) error
	Align devices.Addr // that Alloc promises
	Bytes uint64       // no more than this can exist
}

// A Pool keeps a device's free memory, since a driver is slow to allocate, and may wait for the
// whole device to free. A queue meets others here only for a block above
// maxSlabbed or for another slab, and takes a lock only if the driver has to be asked.
type Pool struct {
	source    Source
	bases     probe.Registry[devices.Addr, devices.Addr] // what the driver returned, by aligned address
	idle      probe.Registry[uint64, *pool.Stack[devices.Addr]]
	idleBytes atomic.Int64

	maxSlabbed, maxKept uint64 // sizes of blocks
	maxIdle             int64

	slabs probe.Registry[devices.Addr, *slab]
	roomy pool.Stack[*slab]
}

// NewPool returns a pool that keeps every freed block of up to keptBlock bytes.
// If that is negative, it keeps a small share of the device.
func NewPool(source Source, keptBlock int) *Pool {
	p := &Pool{
		source: source, bases: probe.NewRegistry[devices.Addr, devices.Addr]("GPU allocations"),
		idle: probe.NewRegistry[uint64, *pool.Stack[devices.Addr]]("idle GPU blocks"), slabs: probe.NewRegistry[devices.Addr, *slab]("slabs"),
		maxKept: uint64(keptBlock), maxIdle: math.MaxInt64,
	}
	if keptBlock < 0 {
		p.maxIdle = int64(min(source.Bytes/idleShare, defaultMaxIdle))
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

func (p *Pool) allocLarge(size uint64) (devices.Addr, error) {
	if size > p.source.Bytes {
		return 0, fmt.Errorf("%w: the device has at most %d bytes", devices.ErrOutOfMemory, p.source.Bytes)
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

func (p *Pool) freeLarge(block devices.Addr, size uint64) {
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

// take gets an aligned block from the driver. That promises little, but a GPU's in
// practice starts whole pages on a page, where padding would cost one more.
func (p *Pool) take(size uint64, align devices.Addr) (devices.Addr, error) {
	padding := uint64(align)
	if align <= p.source.Align || size%page == 0 {
		padding = 0
	}
	for ; ; padding = uint64(align) {
		base, err := p.Retrying(p.source.Alloc, size+padding)
		if err != nil {
			return 0, err
		}
		if block := (base + align - 1) &^ (align - 1); uint64(block-base) <= padding {
			p.bases.Store(block, base)
			return block, nil
		}
		_ = p.source.Free(base)
	}
}

// Retrying allocates, and gives the idle memory back before it accepts a refusal.
func (p *Pool) Retrying(alloc func(uint64) (devices.Addr, error), size uint64) (devices.Addr, error) {
	block, err := alloc(size)
	if errors.Is(err, devices.ErrOutOfMemory) {
		p.Trim()
		return alloc(size)
	}
	return block, err
}

// Trim gives the idle memory back.
func (p *Pool) Trim() {
	p.trimLarge()
	p.trimSlabs()
}

// Free takes back a block of any Batch.
func (p *Pool) Free(block devices.Addr, size uint64) { (&Batch{pool: p}).Free(block, size) }

func (p *Pool) giveBack(block devices.Addr) error {
	base, _ := p.bases.Delete(block)
	return p.source.Free(base)
}

func (p *Pool) trimLarge() {
	p.idle.Range(func(size uint64, idle *pool.Stack[devices.Addr]) bool {
		for block := idle.Pop(); block != 0; block = idle.Pop() {
			p.idleBytes.Add(-int64(size))
			_ = p.giveBack(block)
		}
		return true
	})
}

// Close gives every block back.
func (p *Pool) Close() (err error) {
	p.bases.Range(func(block, _ devices.Addr) bool {
		err = p.giveBack(block)
		return err == nil
	})
	return err
}
