package omp

import (
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/construct"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/mapping"
)

var directives = [...]mapping.Directive{
	abi.DataBegin: mapping.EnterData, abi.DataEnd: mapping.ExitData,
	abi.DataUpdate: mapping.Update, abi.Target: mapping.Region,
}

// Do carries out a directive. If it sets call.Entry, the shim must run that
// kernel and then call Finish.
func (r *Runtime) Do(call *abi.Call) Status {
	if call.Shortcut == 0 {
		call.Shortcut = uintptr(unsafe.Pointer(r.thread(call.Thread).at(call.Depth, r)))
	}
	d := directiveOf(call)
	d.call, d.kind, d.written = call, call.Directive, written{call.Ident, call.Caller, call.Maps.Names, call.Maps.Count}
	var err error
	if d.device == nil || int64(d.device.Number) != call.Device || !d.device.IsReady() {
		d.stream = nil
		if d.device, err = r.target(call.Device); err != nil {
			return d.fatal(err)
		} else if d.device == nil {
			return FallBack
		}
	}
	for d.next, d.returns = (rowCursor{}), d.returns[:0]; ; {
		d.Reset(directives[call.Directive], d.device.Device, d, r.unified.Load())
		if call.Directive == abi.Target {
			if err = d.prepareRegion(call); err != nil {
				return d.fatal(err)
			}
		}
		if r.IsObserved() {
			d.observe(call)
		}
		d.setRows(&call.Maps)
		if call.Deferral != 0 && d.handsOver(call) {
			return HandedOver
		}
		if d.stream == nil {
			if d.stream, err = d.thread.Stream(d.device); err != nil {
				return d.fatal(err)
			}
		}
		switch outcome, err := d.Run(d.stream); {
		case outcome == construct.KernelDue:
			call.SetArguments(len(d.Launch.Args), d.launch)
			call.Latch, call.Latched = d.Latch()
			return OK
		case outcome == construct.Failed:
			return d.fatal(err)
		case d.next.run == 0:
			if d.kind == abi.DataBegin && len(d.returns) > 0 {
				d.returnAddresses(call)
			}
			return OK
		}
	}
}

// directiveOf follows a shortcut. The directive is on the heap, and its thread keeps it alive until handsOver.
func directiveOf(call *abi.Call) *directive { return raw.Pointer[directive](call.Shortcut) }

// Finish ends the region whose kernel the shim has just run.
func (r *Runtime) Finish(call *abi.Call) Status {
	d := directiveOf(call)
	if _, err := d.Run(d.stream); err != nil {
		return d.fatal(err)
	}
	return OK
}

func (d *directive) prepareRegion(call *abi.Call) error {
	if d.launch = clang.LaunchOf(call.Shape.Version); d.launch == nil {
		return clang.Unknown("a region's launch has version %d", call.Shape.Version)
	}
	call.DropRuntimeRow(d.launch)
	known := &d.cache().kernels[slotOf(call.RegionID)]
	if known.id != call.RegionID || known.device != d.device {
		if err := d.findKernel(call.RegionID, known); err != nil {
			return err
		}
	}
	d.Kernel, d.kernel, call.Entry, call.Traits = known.kernel.Kernel, known.kernel, known.entry, known.traits
	if known.kernel.SharesVariables() {
		d.Around = new(construct.Around)
		d.Around.Before, d.Around.After = known.kernel.Exchanges()
	}
	if d.CallerRuns = call.Entry != 0; d.CallerRuns {
		d.Launch.Args = call.RoomForArguments()
	} else {
		d.arguments = slices.Grow(d.arguments, int(call.Maps.Count+7)&^7) // whole cache lines
		d.Launch.Args = d.arguments
		d.region.Kernel, d.region.Launch, d.region.Fallback, d.region.Flags = d.Kernel, d.launch, call.Shape.Fallback(), call.Shape.Flags
		d.Kernel = &d.region
		d.setShape(call)
	}
	return nil
}

// target returns the device that a directive runs on, or nil for the host.
func (r *Runtime) target(number int64) (*offload.Device, error) {
	if r.DeviceCount() > 0 {
		return r.device(number)
	}
	if Policy(r.policy.Load()) == Mandatory {
		return nil, r.devices.WhyNoDevices()
	}
	return nil, nil
}

func (d *directive) findKernel(id uintptr, known *knownKernel) error {
	kernel, err := d.runtime.devices.Kernel(d.device, mapping.HostAddr(id))
	if err != nil {
		return err
	}
	*known = knownKernel{id: id, device: d.device, kernel: kernel}
	if onHost, ok := kernel.Kernel.(*platform.HostKernel); ok {
		known.entry, known.traits = onHost.Entry, onHost.Traits
	}
	return nil
}

func (d *directive) setShape(call *abi.Call) {
	d.Launch.Teams, d.Launch.Threads = call.Shape.Teams, call.Shape.Threads
	if d.Launch.Teams[0] == abi.NoTeams {
		d.Launch.Teams[0] = 1
	}
	d.Launch.Trips, d.Launch.SharedBytes = call.Trips, call.Shape.SharedBytes
}

func (d *directive) observe(call *abi.Call) {
	caller := Caller{call.Thread, uintptr(unsafe.Pointer(call)), abi.Caller{Address: call.Caller, MetAt: call.MetAt}}
	if d.Site = d.runtime.renewSite(d.lastSite, caller, "", d.device); d.Site != nil {
		d.lastSite = d.Site
		d.Site.Location, d.Site.Nowait = d.location(), call.Nowait != 0
		if call.Maps.Names != 0 {
			d.nameRows(call)
		}
		if d.setShape(call); call.Directive == abi.Target {
			d.Site.Driver, d.Site.Entry = d.kernel.Driver(), call.Entry
		}
	}
}
