package omp

import (
	"fmt"
	"unsafe"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/construct"
	"github.com/ferry/ferry/internal/nvptx"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/mapping"
)

var kinds = [...]construct.Kind{
	abi.DataBegin: construct.Enter, abi.DataEnd: construct.Exit,
	abi.DataUpdate: construct.Update, abi.Target: construct.Region,
}

// Do carries out a directive. If it sets call.Entry, the shim must run that
// kernel and then call Finish.
func (r *Runtime) Do(call *abi.Call) Status {
	t := r.thread(call.Thread)
	d := t.next(r)
	d.ident, d.caller = call.Ident, call.Caller
	var err error
	if d.device, err = r.target(call.Device); err != nil {
		return d.fatal(err)
	} else if d.device == nil {
		return FallBack
	}

	if call.Directive == abi.Target {
		if d.launch = clang.LaunchOf(call.Shape.Version); d.launch == nil {
			return d.fatal(clang.Unknown("a region's launch has version %d", call.Shape.Version))
		}
		call.DropRuntimeRow(d.launch)
		if err = d.chooseKernel(call); err != nil {
			return d.fatal(err)
		}
		if d.isVisit = call.Entry != 0 && d.beginVisit(call); d.isVisit {
			t.depth++
			return OK
		}
	}
	if err = d.prepare(call, t); err != nil {
		return d.fatal(err)
	}
	if r.IsObserved() {
		d.observe(call) // and keep to this thread, on which a tool expects its callbacks
	} else if call.AsyncSlot != 0 && call.Entry == 0 && d.worthDeferring(call) {
		t.directives[t.depth] = &directive{runtime: r}
		r.deferDirective(d, call.AsyncSlot)
		return OK
	}
	if err = t.run(d.device, &d.Construct); err != nil {
		return d.fatal(err)
	}

	if call.Entry != 0 {
		call.SetArguments(copy(raw.Slice[uint64](call.Args, len(d.Launch.Args)), d.Launch.Args), d.launch)
		t.depth++
	}
	if len(d.returns) > 0 {
		d.returnAddresses(call)
	}
	return OK
}

func (d *directive) beginVisit(call *abi.Call) bool {
	if r := d.runtime; call.Maps.Mappers != 0 || r.IsObserved() || r.settings.AttachAlways {
		return false
	}
	bases, begins, sizes, types := call.Maps.Columns()
	count, ok := d.visit.Begin(d.device.Table(), bases, begins, sizes, types, raw.Slice[uint64](call.Args, len(types)))
	if ok {
		call.SetArguments(count, d.launch)
	}
	return ok
}

func (d *directive) prepare(call *abi.Call, t *thread) error {
	d.Reset(kinds[call.Directive], d.device.Device, d, d.runtime.unified.Load())
	if call.Directive == abi.Target {
		d.Adopt(&d.visit)
		d.setLaunch(call)
	}
	return d.addItems(call, t)
}

// Finish ends the region whose kernel the shim has just run.
func (r *Runtime) Finish(call *abi.Call) Status {
	t := r.thread(call.Thread)
	t.depth--
	d := t.directives[t.depth]
	if d.isVisit {
		if d.visit.End() {
			return OK
		}
		if err := d.prepare(call, t); err != nil {
			return d.fatal(err)
		}
		d.Resume()
	}
	if err := t.run(d.device, &d.Construct); err != nil {
		return d.fatal(err)
	}
	return OK
}

// target returns the device that a directive runs on, or nil for the host.
func (r *Runtime) target(number int64) (*device, error) {
	if r.DeviceCount() > 0 {
		return r.device(number)
	}
	if Policy(r.policy.Load()) == Mandatory {
		return nil, r.errNoDevices()
	}
	return nil, nil
}

func (d *directive) chooseKernel(call *abi.Call) error {
	known := &d.memory().kernels[slotOf(call.RegionID)]
	if known.id != call.RegionID || known.device != d.device {
		kernel, found := d.device.Kernel(mapping.HostAddr(call.RegionID))
		if !found {
			if err := d.runtime.loadPrograms(d.device); err != nil {
				return err
			}
			return fmt.Errorf("no image for %s holds this region: was its file built with the same -fopenmp-targets?", d.device.Info().Name)
		}
		*known = knownKernel{call.RegionID, d.device, kernel}
	}
	d.kernel = known.kernel
	if native, ok := d.kernel.(*nativeKernel); ok {
		call.Entry, call.Traits, call.Mode = native.entry, native.traits, native.mode
	}
	return nil
}

func (d *directive) setLaunch(call *abi.Call) {
	if d.Kernel, d.CallerRuns = d.kernel, call.Entry != 0; !d.CallerRuns {
		d.region = nvptx.Region{Kernel: d.kernel, Launch: d.launch, Fallback: call.Shape.Fallback}
		d.Kernel = &d.region
	}
	d.Launch.Teams, d.Launch.Threads = call.Shape.Teams, call.Shape.Threads
	if d.Launch.Teams[0] == abi.NoTeams {
		d.Launch.Teams[0] = 1
	}
	d.Launch.Trips, d.Launch.SharedBytes = call.Trips, call.Shape.SharedBytes
}

func (d *directive) observe(call *abi.Call) {
	if site := d.runtime.site(Caller{call.Thread, call.Caller}, "", d.device); site != nil {
		site.Location, site.Nowait = abi.ReadLocation(call.Ident), call.Nowait != 0
		d.Observe(site)
	}
}

func (d *directive) addItems(call *abi.Call, t *thread) error {
	d.returns = d.returns[:0]
	bases, begins, sizes, types := call.Maps.Columns()
	var item construct.Item
	for row := range bases {
		item.Base, item.Begin, item.Size = mapping.HostAddr(bases[row]), mapping.HostAddr(begins[row]), sizes[row]
		item.Type, item.Label = mapping.Type(types[row])&construct.CompilerBits, call.Maps.Name(row)
		if types[row]&abi.NonContiguous != 0 && call.Directive == abi.DataUpdate {
			if err := d.addSection(call, t, row, &item); err != nil {
				return err
			}
			continue
		}
		var index int
		if item.Type.Has(mapping.Attach) && d.runtime.settings.AttachAlways {
			item.Type |= mapping.Always
		}
		var components []construct.Item
		hasMapper := call.Maps.HasMapper(row)
		if hasMapper {
			components = asItems(call.ComponentsOf(row))
		}
		if call.Directive == abi.DataEnd && item.Type.Has(mapping.ReturnParam) && item.Type.Has(mapping.PtrAndObj) {
			d.recoverBase(call.Maps.PlaceOf(row), &item, components)
		}
		if hasMapper {
			index = d.AddMapped(&item, components)
		} else {
			index = d.Add(&item)
		}
		if item.Type.Has(mapping.ReturnParam) && call.Directive == abi.DataBegin {
			d.returns = append(d.returns, returnParam{row, index})
		}
	}
	return nil
}

// maxRuns bounds the memory that a strided update takes. A longer one goes in parts.
const maxRuns = 1 << 16

// addSection adds an item for each run of a strided section.
func (d *directive) addSection(call *abi.Call, t *thread, row int, item *construct.Item) error {
	release := d.runtime.releaseAt(call.Caller)
	section, err := call.Maps.Section(row, release != nil && release.SectionsInBytes)
	if err != nil {
		return err
	}
	item.Type, item.Size = item.Type&^mapping.PtrAndObj, section.Run
	for address := range section.Pairs(section) {
		item.Base, item.Begin = mapping.HostAddr(address), mapping.HostAddr(address)
		if d.Add(item) < maxRuns {
			continue
		}
		d.observe(call)
		if err = t.run(d.device, &d.Construct); err != nil {
			return err
		}
		d.Reset(construct.Update, d.device.Device, d, d.runtime.unified.Load())
	}
	return nil
}

// asItems views the shim's components as items. Both are the same five words,
// and a mapper may push millions, so they are not copied.
func asItems(components []abi.Item) []construct.Item {
	return unsafe.Slice((*construct.Item)(unsafe.Pointer(unsafe.SliceData(components))), len(components))
}
