package offload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
)

// A Process is what a Registry needs of the compiled program that it serves.
type Process struct {
	Platforms *platform.Set
	// Go starts a goroutine that may touch the program's memory.
	Go             func(run func())
	WithLoaderLock func(work func())
	// IsWritable reports whether the program can change a variable of its own.
	IsWritable func(mapping.HostAddr) bool
	// Wrap returns the driver to use in place of a platform's.
	Wrap func(devices.Driver) devices.Driver
	// Site returns where to report work on a device, or nil if nobody listens.
	Site func(*Device) *event.Site
	// Warn reports a failure that no call can return.
	Warn func(error)
}

// A Registry numbers the devices that a process has images for, and loads those images.
// Finding a device that is in use takes no lock.
type Registry struct {
	process Process
	devices atomic.Pointer[[]*Device]

	// mu guards what follows, and the writing of the devices and of their lists of programs.
	mu       probe.Mutex
	system   *actors.System
	drivers  map[*platform.Instance][]devices.Driver
	standIns map[devices.Driver]devices.Driver // for each of the fallback's: a platform's for the same device, or else itself
	binaries []*Binary
	unused   []string // why images have no device
}

// A Binary is the device code of one executable or shared library.
type Binary struct {
	*platform.File
	ID       uintptr
	Symbols  []actors.Symbol
	Indirect []platform.Indirect
	// Lent holds those of the symbols that another binary's image may define without listing them.
	Lent []actors.Symbol

	programs []*program
	release  func() // nil unless the fallback has some of the images
}

// Init prepares a registry without devices. They come with the first image for them.
func (r *Registry) Init(process Process) {
	r.process, r.drivers = process, map[*platform.Instance][]devices.Driver{}
	r.standIns = map[devices.Driver]devices.Driver{}
	r.devices.Store(new([]*Device))
}

// Devices returns the devices by their numbers. Each needs Ready before it is used.
func (r *Registry) Devices() []*Device { return *r.devices.Load() }

// WhyNoDevices explains an empty list of devices.
func (r *Registry) WhyNoDevices() error {
	r.mu.Lock("registration")
	defer r.mu.Unlock()
	return errors.New("there is no device: " + cmp.Or(strings.Join(r.unused, "; "), "the program has no device code"))
}

// Register gives each device the binary's image that fits it best. It returns the reasons
// for which images have no runtime, unless the binary has an accelerator all the same.
func (r *Registry) Register(b *Binary) (refusals []error) {
	refusals = r.place(b)
	r.announce(true)
	// This thread may hold the dynamic loader's lock. If another thread took that
	// to load the image later, each could wait for the other.
	for _, p := range b.programs {
		if d := p.device; d.UsesDynamicLoader && d.programs.inUse.Load() {
			_ = r.load(p, true)
		}
	}
	if slices.ContainsFunc(b.programs, func(p *program) bool { return !p.device.OnHost }) {
		return nil
	}
	return refusals
}

func (r *Registry) driversOf(p *platform.Instance) []devices.Driver {
	if r.drivers[p] == nil {
		drivers, err := p.Drivers()
		if len(drivers) == 0 {
			r.noteUnused(cmp.Or(err, fmt.Errorf("the %s platform finds none", p.Name)))
		}
		for _, driver := range drivers {
			r.drivers[p] = append(r.drivers[p], r.process.Wrap(driver))
		}
	}
	return r.drivers[p]
}

// noteUnused keeps the reason why an image has no device, for the error that may follow.
func (r *Registry) noteUnused(reason error) {
	if !slices.Contains(r.unused, reason.Error()) {
		r.unused = append(r.unused, reason.Error())
	}
}

// numbered returns a driver's device, which gets its number with its first image.
func (r *Registry) numbered(driver devices.Driver) *Device {
	all := r.Devices()
	if i := slices.IndexFunc(all, func(d *Device) bool { return d.Driver == driver }); i >= 0 {
		return all[i]
	}
	if r.system == nil {
		r.system = actors.NewSystem(r.process.Go)
	}
	d := newDevice(driver, len(all))
	d.Device = r.system.NewDevice(&loader{Driver: driver, registry: r, device: d})
	d.programs.registered.Store(new([]*program))
	r.devices.Store(new(append(slices.Clip(all), d)))
	return d
}

// UnloadsAtExit reports whether Unregister has an image to unload when the process exits.
func (r *Registry) UnloadsAtExit() bool {
	r.mu.Lock("registration")
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.binaries, func(b *Binary) bool { return slices.ContainsFunc(b.programs, (*program).unloadsAtExit) })
}

// Unregister unloads the images of a library that is being closed, and reports whether it was the last.
// At the process's exit other threads may be running them, so it unloads only those that it must.
func (r *Registry) Unregister(id uintptr, exiting bool) (wasLast bool) {
	var leaving []*program
	var release func()
	r.mu.Lock("registration")
	r.binaries = slices.DeleteFunc(r.binaries, func(b *Binary) bool {
		if b.ID == id {
			leaving, release = append(leaving, b.programs...), b.release
		}
		return b.ID == id
	})
	wasLast = len(r.binaries) == 0
	leaving = slices.DeleteFunc(leaving, func(p *program) bool { return exiting && !p.unloadsAtExit() })
	for _, p := range leaving {
		p.device.programs.edit(func(list []*program) []*program {
			return slices.DeleteFunc(list, func(other *program) bool { return other == p })
		})
	}
	r.mu.Unlock()

	for _, p := range leaving {
		r.unload(p)
	}
	if release != nil && !exiting {
		release()
	}
	if wasLast {
		r.announce(false)
	}
	return wasLast
}

// announce tells observers of each device whose state is not yet the given one.
func (r *Registry) announce(started bool) {
	kind := event.DeviceStop
	if started {
		kind = event.DeviceStart
	}
	for _, d := range r.Devices() {
		if d.programs.announced.Swap(started) != started {
			r.process.Site(d).Note(&event.Event{Kind: kind})
		}
	}
}
