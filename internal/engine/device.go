package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/construct"
	"github.com/ferry/ferry/internal/engine/coherence"
	"github.com/ferry/ferry/internal/guest/labels"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A Device is one of a runtime's devices.
type Device struct {
	runtime *Runtime
	core    *offload.Device
	budget  uint64 // or 0
	memory  *coherence.Memory

	_                  [64]byte // every region reads the above
	kernels, transfers readyQueue
	load               atomic.Int64 // the submitted constructs that are ready or running
	failed             atomic.Uint64
	unseen             unseenFailures
	_                  [64]byte

	idle [64]struct {
		atomic.Pointer[runner]
		_ [56]byte // a cache line each
	}
}

func newDevice(rt *Runtime, core *offload.Device, budget uint64) *Device {
	d := &Device{runtime: rt, core: core, budget: budget, memory: coherence.NewMemory(core, budget)}
	d.kernels.device, d.transfers.device, d.kernels.hasKernels = d, d, true
	return d
}

// Core returns the device's actor.
func (d *Device) Core() *offload.Device { return d.core }

// NewTask returns a task for this device.
func (d *Device) NewTask(ctx context.Context, op *Op) *Task {
	t := d.runtime.NewTask(ctx, op)
	t.device = d
	return t
}

// Run carries out, on the calling goroutine, an op that has no dependence. Most need no Task.
func (d *Device) Run(ctx context.Context, op *Op) error {
	if op.staged != nil || d.needsClaim(&op.opHeader) || d.runtime.options.Observe != nil {
		return d.NewTask(ctx, op).Run()
	}
	if d.runtime.observers.all != nil {
		op.at = d.runtime.observers.locate()
	}
	if err := d.runAtOnce(ctx, op); err != nil {
		d.failed.Add(1)
		return d.wrapFor(&op.opHeader, err)
	}
	return nil
}

func (d *Device) runAtOnce(ctx context.Context, op *Op) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r, err := d.borrow()
	if err != nil {
		return err
	}
	own := labels.AdoptIfAny(ctx)
	defer func() { // a kernel may end its goroutine
		own.Restore()
		r.call.reset()
		d.giveBack(r)
	}()
	if err := r.call.prepare(ctx, d, &op.opHeader, op.maps()); err != nil {
		return err
	}
	return r.stream.Run(&r.call.Construct)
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
