package ferry

import (
	"context"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/engine"
)

// A Device has its own memory and its own mappings. The operations that it is
// given run in any order, and at the same time, but for their dependences.
type Device engine.Device

func (d *Device) inner() *engine.Device { return (*engine.Device)(d) }

// Number returns the device's index in its runtime.
func (d *Device) Number() int { return d.inner().Core().Number }

// Info describes the device.
func (d *Device) Info() devices.Info { return d.inner().Core().Info() }

// Run waits for the dependences, carries op out on the calling goroutine, and
// returns its error. If ctx is done before op starts, op is skipped.
func (d *Device) Run(ctx context.Context, op Op, after ...Dependence) error {
	return d.inner().Run(ctx, &op.inner, gather(after))
}

// Submit queues op to run in the background after its dependences. It waits only
// for room below [Options.MaxQueued]. If ctx is done before op starts, op is
// skipped; once started, it runs to its end.
func (d *Device) Submit(ctx context.Context, op Op, after ...Dependence) *Future {
	return (*Future)(d.inner().Submit(ctx, &op.inner, gather(after)))
}

// TrySubmit is Submit for callers that must not wait, such as callbacks and the
// Executor's workers. At the bound it queues nothing and returns [ErrQueueFull].
func (d *Device) TrySubmit(ctx context.Context, op Op, after ...Dependence) (*Future, error) {
	done, err := d.inner().TrySubmit(ctx, &op.inner, gather(after))
	return (*Future)(done), err
}

// Addr returns the device address of the first byte of a Slice or a Pointer, and
// whether that byte is mapped. The map's type is ignored.
func (d *Device) Addr(m Map) (address devices.Addr, mapped bool) { return d.inner().Addr(&m.inner) }
