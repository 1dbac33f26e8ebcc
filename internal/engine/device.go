package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/construct"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A Device is one of a runtime's devices.
type Device struct {
	runtime *Runtime
	core    *offload.Device
	idle    [64]struct {
		atomic.Pointer[runner]
		_ [56]byte // a cache line each
	}
}

// Core returns the device's actor.
func (d *Device) Core() *offload.Device { return d.core }

// Run carries op out on the calling goroutine. after may be nil.
func (d *Device) Run(ctx context.Context, op *Op, after *Dependences) error {
	if after != nil || op.staged != nil {
		return d.newTask(ctx, nil, op).run(after)
	}
	if ctx.Err() != nil {
		return d.wrap(op.name, context.Cause(ctx))
	}
	if d.runtime.observers.all != nil {
		op.at = d.runtime.observers.locate()
	}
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

// Submit queues op, and waits only for room.
func (d *Device) Submit(ctx context.Context, op *Op, after *Dependences) *queue.Future {
	return d.newTask(ctx, nil, op).submit(after)
}

// TrySubmit queues op if there is room.
func (d *Device) TrySubmit(ctx context.Context, op *Op, after *Dependences) (*queue.Future, error) {
	return d.newTask(ctx, nil, op).trySubmit(after)
}

// Addr returns the device address of a map's first byte, and whether that is mapped.
func (d *Device) Addr(m *Map) (address devices.Addr, mapped bool) {
	if m.Form == FormBuffer && m.Details.View.block != nil && m.Details.View.block.device == d {
		return m.Details.View.address(), true
	}
	return d.core.Translate(mapping.HostAddr(m.Pointer))
}

func (d *Device) wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	var name string
	if detail, ok := errors.AsType[*construct.Error](err); ok {
		name = detail.Name
	}
	return d.runtime.options.NewError(op, d.core.Number, name, err)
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
	stream, err := d.core.NewStream()
	if err != nil {
		return nil, err
	}
	r := &runner{stream: stream, slot: home}
	r.call.SwapMemo(construct.NewMemo())
	return r, nil
}

func (d *Device) giveBack(r *runner) {
	for i, home := uint(0), r.slot; i < uint(len(d.idle)); i++ {
		if slot := &d.idle[(home+i)%uint(len(d.idle))]; slot.Load() == nil && slot.CompareAndSwap(nil, r) {
			return
		}
	}
	r.close()
}

func (r *runner) close() {
	r.call.SwapMemo(nil).Close()
	_ = r.stream.Close() // it is idle, so no work depends on how that goes
}

// close closes the device, and gives back what its runners have of the process's.
func (d *Device) close() error {
	err := d.core.Close()
	for i := range d.idle {
		if r := d.idle[i].Swap(nil); r != nil {
			r.close()
		}
	}
	return d.wrap("close", err)
}
