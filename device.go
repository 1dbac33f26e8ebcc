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
	if len(after) == 0 {
		return d.inner().Run(ctx, &op.inner)
	}
	return ordered(d.inner().NewTask(ctx, &op.inner), after).Run()
}

// Submit queues op to run in the background after its dependences. It waits only
// for room below [Options.MaxQueued]. If ctx is done before op starts, op is skipped.
// After that only the teams of a Go kernel that have not started are.
func (d *Device) Submit(ctx context.Context, op Op, after ...Dependence) *Future {
	return (*Future)(ordered(d.inner().NewTask(ctx, &op.inner), after).Submit())
}

// TrySubmit is Submit for callers that must not wait, such as callbacks and the
// Executor's workers. At the bound it queues nothing and returns [ErrQueueFull].
func (d *Device) TrySubmit(ctx context.Context, op Op, after ...Dependence) (*Future, error) {
	done, err := ordered(d.inner().NewTask(ctx, &op.inner), after).TrySubmit()
	return (*Future)(done), err
}

// Addr returns the device address of the first byte of a Slice or a Pointer, and
// whether that byte is mapped. The map's type is ignored.
func (d *Device) Addr(m Map) (address devices.Addr, mapped bool) { return d.inner().Addr(&m.inner) }
