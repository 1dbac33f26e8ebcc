package offload

import (
	"errors"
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
	kind Memory
	size uint64 // as the program asked
}

type blocks = probe.Registry[devices.Addr, block]

func newBlocks() blocks { return probe.NewRegistry[devices.Addr, block]("allocations") }

// blockAlign is that of the widest vector type.
const blockAlign = 64

func (b block) aligned() uint64 { return (b.size + blockAlign - 1) &^ (blockAlign - 1) }

// Alloc returns memory that the program frees by its address alone.
func (t *Thread) Alloc(d *Device, kind Memory, size uint64) (address devices.Addr, err error) {
	b := block{kind, size}
	switch native, isNative := d.Driver.(devices.HostMemory); {
	case isNative && kind == PinnedMemory:
		address, err = native.AllocPinned(size)
	case isNative && kind == ManagedMemory:
		address, err = native.AllocManaged(size)
	default:
		ran := t.Run(d, queue.Issue(func(lane *queue.Lane) { address, err = lane.Alloc(b.aligned()) }))
		err = errors.Join(ran, err)
	}
	if err == nil {
		d.blocks.Store(address, b)
	}
	return address, err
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
