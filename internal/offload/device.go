// Package offload holds what both doors need around a construct: the devices, the programs that
// are loaded on them, the streams of threads, and copies. It names no compiler and no vendor;
// what differs between devices comes from package platform.
package offload

import (
	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/queue"
)

// A Device is a device actor with its number.
type Device struct {
	*actors.Device
	platform.Traits
	Driver devices.Driver
	Number int

	programs programs // of a device that a Registry has numbered
	blocks   blocks
}

// NewDevice returns a device whose images its caller loads.
func NewDevice(system *actors.System, driver devices.Driver, number int) *Device {
	d := newDevice(driver, number)
	d.Device = system.NewDevice(driver)
	return d
}

func newDevice(driver devices.Driver, number int) *Device {
	return &Device{Traits: platform.TraitsOf(driver.Info()), Driver: driver, Number: number, blocks: newBlocks()}
}

// TeamMemoryLimit returns the bytes that a team can have to itself.
func (d *Device) TeamMemoryLimit() uint64 {
	if memory, ok := d.Driver.(platform.TeamMemory); ok {
		return uint64(memory.TeamMemoryLimit())
	}
	return 0
}

// ReleaseIdleMemory gives back to the system what a device that is in use keeps for later.
func (d *Device) ReleaseIdleMemory() {
	if pausing, ok := d.Driver.(platform.Pausing); ok && d.programs.loaded.Load() != nil {
		pausing.ReleaseIdleMemory()
	}
}

// A Thread has a stream of its own on each device that it uses, so that threads share none.
type Thread struct{ streams []*actors.Stream }

// Stream returns the thread's stream for d.
func (t *Thread) Stream(d *Device) (_ *actors.Stream, err error) {
	for len(t.streams) <= d.Number {
		t.streams = append(t.streams, nil)
	}
	if t.streams[d.Number] == nil {
		t.streams[d.Number], err = d.NewStream()
	}
	return t.streams[d.Number], err
}

// Run carries op out on the thread's stream for d.
func (t *Thread) Run(d *Device, op queue.Op) error {
	stream, err := t.Stream(d)
	if err != nil {
		return err
	}
	return stream.Run(op)
}
