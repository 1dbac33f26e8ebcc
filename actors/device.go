package actors

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A Device is the handle of a device actor, with what that actor publishes: the
// table and the kernels. Callers use those directly, without a message.
type Device struct {
	table mapping.Table

	system       *System
	driver       devices.Driver
	info         devices.Info
	pid          *actor.PID
	kernelPool   *actor.PID
	transferPool *actor.PID
	poolLimit    int

	kernels       probe.Registry[mapping.HostAddr, devices.Kernel]
	named         probe.Registry[lookup, devices.Kernel]
	streams       probe.Registry[*Stream, struct{}]
	entryActors   probe.Registry[*mapping.Entry, *entryActor]
	activeEntries atomic.Int64 // the size of entryActors, which is slow to ask for
	counters      counters

	startAsked atomic.Bool
	started    queue.Future
	closed     queue.Future

	_        [64]byte // every pooled job writes the gate; every region reads the above
	requests gate
}

// NewDevice returns a device that opens its driver when it is first used.
func (s *System) NewDevice(driver devices.Driver) *Device {
	d := &Device{
		system:      s,
		driver:      driver,
		info:        driver.Info(),
		poolLimit:   maxPoolStreams(),
		kernels:     probe.NewRegistry[mapping.HostAddr, devices.Kernel]("kernels"),
		named:       probe.NewRegistry[lookup, devices.Kernel]("kernels"),
		streams:     probe.NewRegistry[*Stream, struct{}]("streams"),
		entryActors: probe.NewRegistry[*mapping.Entry, *entryActor]("entry actors"),
		counters:    newCounters(),
	}
	// The dynamic loader's lock is recursive, and a library's constructor may
	// offload while it is held. So images must load on the thread that asks.
	d.pid = s.spawn(&deviceActor{device: d}, onSender)
	d.kernelPool, d.transferPool = s.spawn(&poolActor{device: d}, onSender), s.spawn(&poolActor{device: d}, onSender)
	return d
}

// Info describes the device.
func (d *Device) Info() devices.Info { return d.info }

// Table returns the device's mapping table.
func (d *Device) Table() *mapping.Table { return &d.table }

// Kernel returns the kernel of a loaded program that has the given host address.
func (d *Device) Kernel(id mapping.HostAddr) (devices.Kernel, bool) { return d.kernels.Load(id) }

// Lookup returns the kernel of p that has the given name, and loads p if need be.
func (d *Device) Lookup(p *Program, name string) (kernel devices.Kernel, err error) {
	kernel, known := d.named.Load(lookup{p, name})
	if !known {
		err = d.ask(lookup{p, name})
		kernel, _ = d.named.Load(lookup{p, name})
	}
	return kernel, err
}

// NewStream returns a stream for the caller's own use.
func (d *Device) NewStream() (*Stream, error) {
	if _, admitted := d.requests.enter(); !admitted {
		return nil, ErrClosed
	}
	defer d.requests.leave()
	return d.newStream()
}

func (d *Device) newStream() (*Stream, error) {
	if err := d.start(); err != nil {
		return nil, err
	}
	lane, err := queue.NewLane(d.driver)
	if err != nil {
		return nil, fmt.Errorf("create a stream: %w", err)
	}
	s := &Stream{device: d, lane: lane}
	d.streams.Store(s, struct{}{})
	return s, nil
}

func (d *Device) start() error {
	if !d.startAsked.Load() && d.startAsked.CompareAndSwap(false, true) {
		d.system.root.Send(d.pid, &request{start{}, &d.started})
	}
	return d.started.Wait()
}

// Load makes p's kernels and variables available. However many callers ask,
// the image is loaded once, and each of them gets the outcome.
func (d *Device) Load(p *Program) error { return d.ask(load{p}) }

// Unload withdraws p's kernels and variables, none of which may be in use.
// No device loads p afterwards.
func (d *Device) Unload(p *Program) error { return d.ask(unload{p}) }

func (d *Device) ask(what any) error {
	if _, admitted := d.requests.enter(); !admitted {
		return ErrClosed
	}
	defer d.requests.leave()
	if err := d.start(); err != nil {
		return err
	}
	answer := new(queue.Future)
	d.system.root.Send(d.pid, &request{what, answer})
	return answer.Wait()
}

// Close refuses new work, waits for the rest, and releases the streams, the
// images and all the device's memory.
func (d *Device) Close() error {
	if d.requests.close() {
		_ = d.requests.drained.Wait()
		d.system.root.Send(d.pid, &request{shutdown{}, &d.closed})
	}
	return d.closed.Wait()
}

// A request is a message to the device actor, which always ends answer.
type request struct {
	what   any
	answer *queue.Future
}

type (
	start    struct{}
	load     struct{ program *Program }
	unload   struct{ program *Program }
	shutdown struct{}
	lookup   struct {
		program *Program
		name    string
	}
)

// A deviceActor owns the driver's life and the loaded images. It takes requests
// to start, load, look up, unload and shut down. A failure to start or to load is kept,
// and answers every later request for the same.
type deviceActor struct {
	device *Device
	open   bool
	loaded []*instance
	stream *Stream // for the few copies that loading makes
}

func (a *deviceActor) Receive(ctx actor.Context) {
	if r, ok := ctx.Message().(*request); ok {
		r.answer.Complete(a.serve(r.what))
	}
}

func (a *deviceActor) serve(what any) (err error) {
	defer queue.Recover(&err)
	switch what := what.(type) {
	case start:
		if err = a.device.driver.Open(); err != nil {
			return fmt.Errorf("start %s: %w", a.device.info.Name, err)
		}
		a.open = true
	case load:
		return a.load(what.program)
	case unload:
		what.program.unloaded.Store(true)
		return a.unload(what.program)
	case lookup:
		return a.lookUp(what)
	case shutdown:
		return a.shutdown()
	}
	return nil
}

func (a *deviceActor) shutdown() error {
	d := a.device
	wasOpen := a.open
	a.open = false
	var errs []error
	d.streams.Range(func(s *Stream, _ struct{}) bool {
		errs = append(errs, s.Close())
		return true
	})
	for len(a.loaded) > 0 {
		errs = append(errs, a.unload(a.loaded[len(a.loaded)-1].program))
	}
	// Dropping the entries lets go of the Go memory that they keep alive.
	for e := range d.table.All() {
		e.Fail(ErrClosed)
		d.table.Remove(e)
	}
	d.entryActors.Range(func(_ *mapping.Entry, a *entryActor) bool {
		d.system.stop(a.pid)
		return true
	})
	d.entryActors.Clear()
	d.system.stop(d.kernelPool)
	d.system.stop(d.transferPool)
	d.system.stop(d.pid)
	if wasOpen {
		errs = append(errs, d.driver.Close())
	}
	return errors.Join(errs...)
}
