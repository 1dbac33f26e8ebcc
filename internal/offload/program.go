package offload

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A program is a binary's image for one device.
type program struct {
	actors.Program
	binary *Binary
	device *Device
	// One of these loads it.
	platform platform.Platform
	foreign  *platform.Placement

	asked atomic.Bool // somebody has begun to load it, and reports that
}

func (p *program) unloadsAtExit() bool { return p.platform != nil && p.platform.UnloadsAtExit(p.Image) }

func (p *program) event(kind event.Kind) *event.Event {
	begin := mapping.HostAddr(unsafe.Pointer(unsafe.SliceData(p.Image))) // it is part of the program's file
	return &event.Event{Kind: kind, Host: mapping.Range{Begin: begin, End: begin + mapping.HostAddr(len(p.Image))}}
}

// programs is what a Registry keeps for one device.
type programs struct {
	registered, loaded atomic.Pointer[[]*program] // the second is what the first was at the last loading
	inUse, announced   atomic.Bool
	lastExchange       atomic.Pointer[queue.Future] // see exchange
}

// edit changes a copy of the list. The registry must be locked.
func (p *programs) edit(change func([]*program) []*program) {
	p.registered.Store(new(change(slices.Clone(*p.registered.Load()))))
}

// IsReady reports whether a device has its programs. One that uses the dynamic loader gets
// a later program from its registration, and any other at its own next use.
func (d *Device) IsReady() bool {
	loaded := d.programs.loaded.Load()
	return loaded == d.programs.registered.Load() || loaded != nil && d.UsesDynamicLoader
}

// Ready starts a device and loads its programs. It fails if one of those at the device's
// first use does. A library that is opened later gets a warning, and its kernels get the error.
func (r *Registry) Ready(d *Device) (err error) {
	// The driver opens before the device counts as in use, so that dlclose never waits for that.
	if !d.UsesDynamicLoader && !d.programs.inUse.Load() {
		stream, err := d.NewStream()
		if err == nil {
			err = stream.Close()
		}
		if err != nil {
			return err
		}
	}
	r.beforeActor(d, func() {
		// Registration writes the list before it reads the flag, so one of the two loads each program.
		d.programs.inUse.Store(true)
		list, isLate := d.programs.registered.Load(), d.programs.loaded.Load() != nil
		for _, p := range *list {
			err = cmp.Or(err, r.load(p, isLate))
		}
		if isLate || err == nil {
			d.programs.loaded.Store(list)
			err = nil
		}
	})
	return err
}

// beforeActor runs work that asks a device's actor about images.
//
// Registration holds the dynamic loader's lock and then asks the actor. An actor that uses the
// loader would take the two in the other order, so the lock comes first. Any other
// driver may wait for a thread that calls dlopen, so it must not have the lock.
func (r *Registry) beforeActor(d *Device, work func()) {
	if !d.UsesDynamicLoader {
		work()
		return
	}
	const lock = "dynamic loader"
	wait := probe.Begin()
	r.process.WithLoaderLock(func() {
		wait.End(probe.LockWait, lock)
		defer probe.Begin().End(probe.LockHold, lock)
		work()
	})
}

// load tells observers from outside the device's actor, as they may call the runtime.
func (r *Registry) load(p *program, isLate bool) error {
	load := func() error {
		if p.foreign != nil {
			_, _ = p.foreign.Load() // so that the actor finds it done
		}
		return p.device.Load(&p.Program)
	}
	if p.asked.Swap(true) {
		return load()
	}
	err := r.process.Site(p.device).During(p.event(event.Load), load)
	if err != nil && isLate {
		r.process.Warn(fmt.Errorf("a library's kernels and variables are missing from device %d: %w", p.device.Number, err))
	}
	return err
}

func (r *Registry) unload(p *program) {
	if !p.device.programs.inUse.Load() {
		return
	}
	var site *event.Site
	if p.asked.Swap(true) {
		site = r.process.Site(p.device)
	}
	if err := site.During(p.event(event.Unload), func() error { return p.device.Unload(&p.Program) }); err != nil {
		r.process.Warn(err)
	}
}

// A Kernel is one of a registered program.
type Kernel struct {
	devices.Kernel
	device   *Device
	replicas []*replica
}

// Driver returns the name of the driver that launches the kernel.
func (k *Kernel) Driver() string {
	if _, isForeign := k.Kernel.(platform.ForeignKernel); isForeign {
		return platform.FallbackName
	}
	return k.device.Info().Kind
}

// Kernel returns the kernel that has the given host address, on a device that is ready.
func (r *Registry) Kernel(d *Device, id mapping.HostAddr) (_ *Kernel, err error) {
	kernel, found := d.Kernel(id)
	if !found {
		p, name := d.programs.defining(id)
		if p == nil {
			return nil, fmt.Errorf("no image for %s holds this region: was its file built with the same -fopenmp-targets?", d.Info().Name)
		}
		// Asking by name gives the reason: the image did not load, or the kernel cannot be had from it.
		r.beforeActor(d, func() { kernel, err = d.Lookup(&p.Program, name) })
	}
	if err != nil {
		return nil, err
	}
	return kernel.(*Kernel), nil
}

func (p *programs) defining(kernel mapping.HostAddr) (_ *program, name string) {
	for _, candidate := range *p.registered.Load() {
		for _, symbol := range candidate.binary.Symbols {
			if symbol.Kind == actors.KernelSymbol && symbol.Host.Begin == kernel {
				return candidate, symbol.Name
			}
		}
	}
	return nil, ""
}
