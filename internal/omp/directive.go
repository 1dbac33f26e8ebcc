package omp

import (
	"slices"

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
	t := r.thread(call.Thread)
	d := t.next(r)
	d.call, d.kind, d.ident, d.caller = call, call.Directive, call.Ident, call.Caller
	var err error
	if d.device, err = r.target(call.Device); err != nil {
		return d.fatal(err)
	} else if d.device == nil {
		return FallBack
	}
	for d.next = (rowCursor{}); ; {
		d.Reset(directives[call.Directive], d.device.Device, d, r.unified.Load())
		if call.Directive == abi.Target {
			if err = d.prepareRegion(call); err != nil {
				return d.fatal(err)
			}
		}
		if r.IsObserved() {
			d.observe(call) // and keep to this thread, on which a tool expects its callbacks
		} else if call.Deferral != 0 && d.handsOver(call) {
			return HandedOver
		}
		switch outcome, err := d.Run(ownStream{d}); {
		case outcome == construct.KernelDue:
			call.SetArguments(len(d.Launch.Args), d.launch)
			t.depth++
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

// Finish ends the region whose kernel the shim has just run.
func (r *Runtime) Finish(call *abi.Call) Status {
	t := r.thread(call.Thread)
	t.depth--
	d := t.directives[t.depth]
	if _, err := d.Run(ownStream{d}); err != nil {
		return d.fatal(err)
	}
	return OK
}

func (d *directive) prepareRegion(call *abi.Call) error {
	if d.launch = clang.LaunchOf(call.Shape.Version); d.launch == nil {
		return clang.Unknown("a region's launch has version %d", call.Shape.Version)
	}
	call.DropRuntimeRow(d.launch)
	if err := d.chooseKernel(call); err != nil {
		return err
	}
	if m := &call.Maps; m.Mappers == 0 && !d.runtime.settings.AttachAlways {
		d.Rows.Count, d.Rows.Bases, d.Rows.Begins = int(m.Count), raw.Pointer[uint64](m.Bases), raw.Pointer[uint64](m.Begins)
		d.Rows.Sizes, d.Rows.Types = raw.Pointer[uint64](m.Sizes), raw.Pointer[uint64](m.Types)
	}
	if d.CallerRuns = call.Entry != 0; d.CallerRuns {
		d.Launch.Args = call.RoomForArguments()
	} else {
		d.arguments = slices.Grow(d.arguments, int(call.Maps.Count))
		d.Launch.Args = d.arguments
		d.region = platform.Region{Kernel: d.Kernel, Launch: d.launch, Fallback: call.Shape.Fallback(), Flags: call.Shape.Flags}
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

func (d *directive) chooseKernel(call *abi.Call) error {
	known := &d.cache().kernels[slotOf(call.RegionID)]
	if known.id != call.RegionID || known.device != d.device {
		kernel, err := d.runtime.devices.Kernel(d.device, mapping.HostAddr(call.RegionID))
		if err != nil {
			return err
		}
		*known = knownKernel{call.RegionID, d.device, kernel}
	}
	d.Kernel, d.kernel = known.kernel.Kernel, known.kernel
	if onHost, ok := d.Kernel.(*platform.HostKernel); ok {
		call.Entry, call.Traits = onHost.Entry, onHost.Traits
	}
	if known.kernel.SharesVariables() {
		d.Around = new(construct.Around)
		d.Around.Before, d.Around.After = known.kernel.Exchanges()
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
	if d.Site = d.runtime.site(Caller{call.Thread, call.Caller}, "", d.device); d.Site != nil {
		d.Site.Location, d.Site.Nowait = abi.ReadLocation(call.Ident), call.Nowait != 0
		if d.setShape(call); call.Directive == abi.Target {
			d.Site.Driver = d.kernel.Driver()
		}
	}
}
