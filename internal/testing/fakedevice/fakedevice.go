// Package fakedevice is a strict, asynchronous driver for tests. Its memory is a
// separate address space that rejects stray and stale addresses, each queue runs
// on a goroutine of its own, and a hook can hold up or fail any step.
package fakedevice

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tidwall/btree"

	"github.com/ferry/ferry/devices"
)

// A Step is one call of the driver, at the moment when it takes effect.
type Step struct {
	// Kind is open, close, load, unload, kernel, variable, queue, "close queue", alloc, free,
	// upload, download, copy, fill, launch, mark, record, wait or notify.
	Kind string
	Addr devices.Addr
	Size uint64
}

// IsTransfer reports whether the step moves bytes between host and device.
func (s Step) IsTransfer() bool { return s.Kind == "upload" || s.Kind == "download" }

// A Driver is one fake device. Set its fields before it is used.
type Driver struct {
	// Before is called ahead of each step. It may block, panic or fail the step. A call that
	// cannot return an error panics with it. One that ends or frees something has done so first.
	Before func(Step) error
	// NextAddr, if not 0, is where the next block starts.
	NextAddr devices.Addr
	// Forgetful keeps no record of the steps.
	Forgetful bool

	mu     sync.Mutex
	blocks btree.Map[devices.Addr, []byte]
	steps  []Step
}

// Info implements devices.Driver.
func (d *Driver) Info() devices.Info {
	return devices.Info{Kind: "fake", Name: "fake device", UID: "fake", SharesHostMemory: true}
}

func (d *Driver) begin(step Step) error {
	if d.Before != nil {
		if err := d.Before(step); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.Forgetful {
		d.steps = append(d.steps, step)
	}
	return nil
}

// Steps returns the steps of the given kind that have taken effect, in order.
func (d *Driver) Steps(kind string) []Step {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(d.steps), func(s Step) bool { return s.Kind != kind })
}

// LiveBlocks returns how many blocks have not been freed.
func (d *Driver) LiveBlocks() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.blocks.Len()
}

// Memory returns the device bytes at addr, which must lie in one live block.
func (d *Driver) Memory(addr devices.Addr, size uint64) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var found []byte
	d.blocks.Descend(addr, func(start devices.Addr, block []byte) bool {
		if offset := uint64(addr - start); offset+size <= uint64(len(block)) {
			found = block[offset : offset+size]
		}
		return false
	})
	if found != nil {
		return found, nil
	}
	return nil, fmt.Errorf("%d bytes at %#x are not device memory", size, addr)
}

func (d *Driver) alloc(size uint64) devices.Addr {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.NextAddr == 0 {
		d.NextAddr = 0xd << 44
	}
	block := d.NextAddr
	d.blocks.Set(block, slices.Repeat([]byte{0xee}, int(size)))
	d.NextAddr = (block + devices.Addr(size) + devices.MaxAlign) &^ (devices.MaxAlign - 1)
	return block
}

// Open implements devices.Driver.
func (d *Driver) Open() error { return d.begin(Step{Kind: "open"}) }

// Close implements devices.Driver.
func (d *Driver) Close() error {
	d.mu.Lock()
	d.blocks.Clear()
	d.mu.Unlock()
	return d.begin(Step{Kind: "close"})
}

// Load implements devices.Driver. An image defines every name, and its variables
// have 64 bytes.
func (d *Driver) Load([]byte) (devices.Image, error) {
	if err := d.begin(Step{Kind: "load"}); err != nil {
		return nil, err
	}
	return image{d}, nil
}

type image struct{ driver *Driver }

func (i image) Kernel(string) (devices.Kernel, error) {
	return Kernel(func(*devices.Launch) error { return nil }), i.driver.begin(Step{Kind: "kernel"})
}

func (i image) Variable(string) (devices.Addr, error) {
	return i.driver.alloc(64), i.driver.begin(Step{Kind: "variable"})
}

func (i image) Unload() error { return i.driver.begin(Step{Kind: "unload"}) }

// A Kernel is a function that both the fake and the host device can launch.
type Kernel func(*devices.Launch) error

// Name implements devices.Kernel.
func (Kernel) Name() string { return "test" }

// Run calls k.
func (k Kernel) Run(launch *devices.Launch) error { return k(launch) }

var errForeignKernel = errors.New("the kernel is not for this device")
