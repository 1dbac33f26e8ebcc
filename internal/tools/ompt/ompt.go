// Package ompt turns events into the device callbacks and the trace records of OpenMP's tool interface.
package ompt

import (
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/trace/probe"
)

// Shim is what C does for this package, on the calling thread.
type Shim struct {
	// Call calls a C function with integer arguments.
	Call func(function uintptr, args ...uint64) uint64
	// Lookup is libomp's ompt_function_lookup_t, and DeviceLookup the one that has the tracing routines.
	Lookup, DeviceLookup uintptr
	Tasks                func() Tasks
	ThreadID             func() int
}

// Tasks has the addresses of the tool's data for the task that met a directive, and for the directive's own.
type Tasks struct {
	Encountering, Target uint64
	IsDeferred           bool
}

// A callback is a function of the tool in its plain and its EMI form. Either may
// be 0. The EMI form is called at both ends of the work, and wins over the plain one.
type callback struct{ plain, emi uintptr }

// A Tool is an event.Observer.
type Tool struct {
	Shim
	callbacks                  [topics]callback
	initialize, finalize, load uintptr

	regions, operations atomic.Uint64
	strings             probe.Registry[string, *byte] // the tool may keep them
	traces              traces
}

// A topic is what a callback or a record is about.
type topic uint8

const (
	target topic = iota
	dataOp
	submit
	topics
)

// The values of ompt_callbacks_t. Those of the topics follow one another.
const (
	firstPlain, firstEMI                           = 8, 33
	deviceInitialize, deviceFinalize, deviceLoaded = 12, 13, 14
)

// New returns the observer for the callbacks that a tool has set, or nil if it has set none.
//
// libomp also keeps target_map and device_unload, but has told the tool that they will never be called.
func New(shim Shim) *Tool {
	t := &Tool{Shim: shim, strings: probe.NewRegistry[string, *byte]("strings")}
	t.traces.start(&t.Shim)
	functions := map[uint64]*uintptr{deviceInitialize: &t.initialize, deviceFinalize: &t.finalize, deviceLoaded: &t.load}
	for i := range t.callbacks {
		functions[firstPlain+uint64(i)], functions[firstEMI+uint64(i)] = &t.callbacks[i].plain, &t.callbacks[i].emi
	}
	getCallback, wanted := uintptr(t.Call(t.Lookup, t.text("ompt_get_callback"))), false
	for code, function := range functions {
		t.Call(getCallback, code, address(function))
		wanted = wanted || *function != 0
	}
	if !wanted {
		return nil
	}
	return t
}

// address is for memory on the heap, which does not move. The caller keeps it alive.
func address[T any](p *T) uint64 { return uint64(uintptr(unsafe.Pointer(p))) }

func (t *Tool) text(s string) uint64 {
	kept, _ := t.strings.LoadOrStore(s, &append([]byte(s), 0)[0])
	return address(kept)
}

func (t *Tool) notify(function uintptr, args ...uint64) {
	if function != 0 {
		t.Call(function, args...)
	}
}

// A region is what the callbacks and the records of one directive or routine share.
type region struct {
	Tasks
	id              uint64
	data, operation uint64 // the tool writes these two
	trace           *trace
	records         []record
}

func (t *Tool) regionOf(site *event.Site) *region {
	if site.Tool == nil {
		r := &region{Tasks: t.Tasks(), trace: t.traces.of(site.Device)}
		if site.Action != event.Routine {
			r.id = t.regions.Add(1)
		}
		site.Tool = r
	}
	return site.Tool.(*region)
}

// The values of ompt_scope_endpoint_t.
const begin, end = 1, 2

// Observe implements event.Observer.
func (t *Tool) Observe(e *event.Event) (ended func()) {
	device := uint64(e.Site.Device)
	switch e.Kind {
	case event.Directive:
		return t.directive(e)
	case event.Kernel:
		return t.kernel(e)
	case event.Allocate, event.Free, event.Upload, event.Download, event.Copy, event.Associate, event.Disassociate:
		return t.operation(e)
	case event.DeviceStart:
		handle := t.traces.add(e.Site.Device, t.text(e.Site.Info.UID), e.Site.Info.Kind == "host")
		t.notify(t.initialize, device, t.text(e.Site.Info.Architecture), handle, uint64(t.DeviceLookup), 0)
	case event.Load:
		return func() {
			if e.Err == nil {
				t.notify(t.load, device, 0, 1<<64-1, 0, e.Host.Size(), uint64(e.Host.Begin), 0, uint64(e.Host.Begin))
			}
		}
	case event.DeviceStop:
		if trace := t.traces.of(e.Site.Device); trace != nil {
			t.FlushTrace(trace.handle)
		}
		t.notify(t.finalize, device)
	}
	return nil
}

// targetKind returns an ompt_target_t.
func targetKind(site *event.Site, r *region) uint64 {
	const nowait = 8
	kind := [...]uint64{event.Region: 1, event.Enter: 2, event.Exit: 3, event.Update: 4}[site.Action]
	if site.Nowait || r.IsDeferred { // flang does not say so of a region
		kind += nowait
	}
	return kind
}

func (t *Tool) directive(e *event.Event) (ended func()) {
	r, functions := t.regionOf(e.Site), t.callbacks[target]
	kind, device, caller := targetKind(e.Site, r), uint64(e.Site.Device), uint64(e.Site.Caller)
	report := func(endpoint uint64) {
		if functions.emi != 0 {
			t.Call(functions.emi, kind, endpoint, device, r.Encountering, r.Target, address(&r.data), caller)
		} else {
			t.notify(functions.plain, kind, endpoint, device, r.Encountering, r.id, caller)
		}
	}
	report(begin)
	t.recordTarget(e.Site, r, begin)
	return func() {
		t.recordTarget(e.Site, r, end)
		t.traces.write(r)
		report(end)
	}
}

func (t *Tool) kernel(e *event.Event) (ended func()) {
	r, functions, teams := t.regionOf(e.Site), t.callbacks[submit], uint64(e.Launch.Teams[0])
	if r.operation = t.operations.Add(1); functions.emi == 0 {
		t.notify(functions.plain, r.id, r.operation, teams)
	}
	t.notify(functions.emi, begin, address(&r.data), address(&r.operation), teams)
	began := r.trace.now()
	return func() {
		t.recordKernel(e, r, began)
		t.notify(functions.emi, end, address(&r.data), address(&r.operation), teams)
	}
}

// operands are the arguments of a data operation from its type to its size.
type operands struct{ kind, source, sourceDevice, destination, destinationDevice, size uint64 }

func operandsOf(e *event.Event) operands {
	type place struct{ address, device uint64 }
	host, device := place{uint64(e.Host.Begin), uint64(e.Site.Host)}, place{uint64(e.Device), uint64(e.Site.Device)}
	list := func(kind uint64, from, to place) operands {
		return operands{kind, from.address, from.device, to.address, to.device, e.Size}
	}
	switch e.Kind {
	case event.Allocate:
		return list(1, host, device)
	case event.Upload:
		return list(2, host, device)
	case event.Download:
		return list(3, device, host)
	case event.Copy:
		return list(3, place{uint64(e.Source), uint64(e.SourceDevice)}, device)
	case event.Free:
		return list(4, device, place{0, 1<<64 - 1})
	case event.Associate:
		return list(5, host, device)
	}
	return list(6, host, device)
}

func (t *Tool) operation(e *event.Event) (ended func()) {
	r, functions := t.regionOf(e.Site), t.callbacks[dataOp]
	r.operation = t.operations.Add(1)
	report := func(function uintptr, leading ...uint64) {
		o := operandsOf(e)
		t.notify(function, append(leading, o.kind, o.source, o.sourceDevice, o.destination, o.destinationDevice, o.size, uint64(e.Site.Caller))...)
	}
	if functions.emi != 0 {
		report(functions.emi, begin, r.Target, address(&r.data), address(&r.operation))
	} else if e.Kind != event.Allocate { // only its end has the address
		report(functions.plain, r.id, r.operation)
	}
	began := r.trace.now()
	return func() {
		if t.recordOperation(e, r, began); e.Site.Action == event.Routine {
			t.traces.write(r)
		}
		if functions.emi != 0 {
			report(functions.emi, end, r.Target, address(&r.data), address(&r.operation))
		} else if e.Kind == event.Allocate {
			report(functions.plain, r.id, r.operation)
		}
	}
}
