package ferry

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A Device has its own memory and its own mappings. The operations that it is
// given run in any order, and at the same time, but for their dependences.
type Device struct {
	runtime *Runtime
	number  int
	actor   *offload.Device
	idle    [64]struct {
		atomic.Pointer[runner]
		_ [56]byte // a cache line each
	}
}

// Number returns the device's index in its runtime.
func (d *Device) Number() int { return d.number }

// Info describes the device.
func (d *Device) Info() devices.Info { return d.actor.Info() }

// Run waits for the dependences, carries op out on the calling goroutine, and
// returns its error. If ctx is done before op starts, op is skipped.
func (d *Device) Run(ctx context.Context, op Op, after ...Dependence) error {
	if len(after) > 0 || op.staged != nil {
		return d.newTask(ctx, nil, &op).run(after)
	}
	if ctx.Err() != nil {
		return d.wrap(op.name, context.Cause(ctx))
	}
	op.at = d.runtime.observers.locate()
	r, err := d.borrow()
	if err == nil {
		if err = r.call.prepare(d, &op.opHeader, op.maps()); err == nil {
			err = r.stream.Run(&r.call.Construct)
		}
		r.call.reset()
		d.giveBack(r)
	}
	return d.wrap(op.name, err)
}

// Submit queues op to run in the background after its dependences. It waits only
// for room below [Options.MaxQueued]. If ctx is done before op starts, op is
// skipped; once started, it runs to its end.
func (d *Device) Submit(ctx context.Context, op Op, after ...Dependence) *Future {
	return d.newTask(ctx, nil, &op).submit(after)
}

// TrySubmit is Submit for callers that must not wait, such as callbacks and the
// Executor's workers. At the bound it queues nothing and returns [ErrQueueFull].
func (d *Device) TrySubmit(ctx context.Context, op Op, after ...Dependence) (*Future, error) {
	return d.newTask(ctx, nil, &op).trySubmit(after)
}

// Addr returns the device address of the first byte of a Slice or a Pointer, and
// whether that byte is mapped. The map's type is ignored.
func (d *Device) Addr(m Map) (address devices.Addr, mapped bool) {
	if m.form == formBuffer && m.details.block != nil && m.details.block.device == d {
		return m.details.block.address + devices.Addr(m.details.offset), true
	}
	return d.actor.Translate(mapping.HostAddr(m.pointer))
}

func (d *Device) runNow(work queue.Op) error {
	r, err := d.borrow()
	if err != nil {
		return err
	}
	defer d.giveBack(r)
	return r.stream.Run(work)
}

// A runner is what a blocking caller borrows: a stream, and a call's buffers.
type runner struct {
	stream *actors.Stream
	call   call
	slot   uint
}

// borrow takes an idle runner or makes one. A sync.Pool would leave it to the
// collector to close the streams. Each goroutine starts looking at a slot chosen by
// its stack's address, so it tends to get its own runner back and meet nobody.
func (d *Device) borrow() (*runner, error) {
	var onStack byte
	home := uint(uint64(uintptr(unsafe.Pointer(&onStack))>>11) * 0x9e3779b97f4a7c15 >> 58)
	for i := range uint(len(d.idle)) {
		if slot := &d.idle[(home+i)%uint(len(d.idle))]; slot.Load() != nil {
			if r := slot.Swap(nil); r != nil {
				r.slot = home
				return r, nil
			}
		}
	}
	stream, err := d.actor.NewStream()
	return &runner{stream: stream, slot: home}, err
}

func (d *Device) giveBack(r *runner) {
	for i, home := uint(0), r.slot; i < uint(len(d.idle)); i++ {
		if slot := &d.idle[(home+i)%uint(len(d.idle))]; slot.Load() == nil && slot.CompareAndSwap(nil, r) {
			return
		}
	}
	_ = r.stream.Close() // it is idle, so no work depends on how that goes
}
