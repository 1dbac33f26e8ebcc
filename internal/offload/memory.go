package offload

import (
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// Memory is a kind of allocation. It mirrors enum ferry_memory.
type Memory int32

// The kinds. They differ only on a device that cannot reach all of the host's memory.
const (
	DeviceMemory Memory = iota
	PinnedMemory
	ManagedMemory
)

// A block is one result of Alloc.
type block struct {
	kind    Memory
	isExact bool
	size    uint64 // as the program asked
}

type blocks = probe.Registry[devices.Addr, block]

func newBlocks() blocks { return probe.NewRegistry[devices.Addr, block]("allocations") }

const blockAlign = 64 // that of the widest vector type

// StaggerStep is for Lane.AllocStaggered. With it a large block keeps the alignment of cudaMalloc.
const StaggerStep = 256

func (b block) aligned() uint64 {
	if b.isExact {
		return b.size
	}
	return (b.size + blockAlign - 1) &^ (blockAlign - 1)
}

// Alloc returns memory that the program frees by its address alone. isExact is that of event.Event.
func (t *Thread) Alloc(d *Device, kind Memory, size uint64, isExact bool) (address devices.Addr, err error) {
	b := block{kind, isExact, size}
	switch native, isNative := d.Driver.(devices.HostMemory); {
	case isNative && kind == PinnedMemory:
		address, err = native.AllocPinned(size)
	case isNative && kind == ManagedMemory:
		address, err = native.AllocManaged(size)
	default:
		err = t.Run(d, Allocate(b.aligned(), &address))
	}
	if err == nil {
		d.blocks.Store(address, b)
	}
	return address, err
}

// Allocate returns the work of allocating a block that every stream may use. If it fails, there is no block.
func Allocate(size uint64, block *devices.Addr) queue.Op {
	return &allocation{size: size, block: block}
}

type allocation struct {
	size  uint64
	block *devices.Addr
	made  bool
	err   error
}

func (a *allocation) Advance(lane *queue.Lane) (*queue.Future, error) {
	if !a.made {
		if *a.block, a.err = lane.AllocStaggered(a.size, StaggerStep); a.err != nil {
			return nil, a.err
		}
		a.made = true
	}
	wait, err := lane.Sync()
	if err != nil && a.err == nil {
		a.err = err
		lane.Free(*a.block, a.size)
		wait, _ = lane.Sync()
	}
	if wait != nil {
		return wait, nil
	}
	return nil, a.err
}

// BlockSize returns the size that Alloc was asked for, or 0 if the address is not that of a live block.
func (d *Device) BlockSize(address devices.Addr) uint64 {
	b, _ := d.blocks.Load(address)
	return b.size
}

// Free releases a result of Alloc.
func (t *Thread) Free(d *Device, address devices.Addr) error {
	b, known := d.blocks.Delete(address)
	switch native, isNative := d.Driver.(devices.HostMemory); {
	case !known:
		return fmt.Errorf("%#x is not a live block of device %d: it was freed already, or came from elsewhere", address, d.Number)
	case isNative && b.kind == PinnedMemory:
		return native.FreePinned(address)
	case isNative && b.kind == ManagedMemory:
		return native.FreeManaged(address)
	}
	return t.Run(d, queue.Issue(func(lane *queue.Lane) { lane.Free(address, b.aligned()) }))
}
