// Package ompt turns events into the device callbacks of OpenMP's tool interface.
package ompt

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
)

// Call calls a C function with integer arguments, on the calling thread.
type Call func(function uintptr, args ...uint64) uint64

// A callback is a function of the tool in its plain and its EMI form. Either may
// be 0. The EMI form is called at both ends of the work, and wins over the plain one.
type callback struct{ plain, emi uintptr }

// A Tool is an event.Observer.
type Tool struct {
	call                             Call
	lookup, taskData, targetTaskData uintptr

	target, dataOp, submit, targetMap  callback
	initialize, finalize, load, unload uintptr

	ids     atomic.Uint64
	strings probe.Registry[string, *byte] // the tool may keep them
	modules probe.Registry[module, struct{}]
}

type module struct {
	device int
	image  mapping.HostAddr
}

// New returns the observer for the callbacks that a tool has set, or nil if it has
// set none. lookup is libomp's ompt_function_lookup_t.
func New(lookup uintptr, call Call) *Tool {
	t := &Tool{call: call, lookup: lookup, strings: probe.NewRegistry[string, *byte]("strings"), modules: probe.NewRegistry[module, struct{}]("modules")}
	entry := func(name string) uintptr { return uintptr(call(lookup, t.text(name))) }
	getCallback, wanted := entry("ompt_get_callback"), false
	t.taskData, t.targetTaskData = entry("ompt_get_task_data"), entry("ompt_get_target_task_data")
	for code, function := range map[uint64]*uintptr{
		8: &t.target.plain, 9: &t.dataOp.plain, 10: &t.submit.plain, 22: &t.targetMap.plain,
		33: &t.target.emi, 34: &t.dataOp.emi, 35: &t.submit.emi, 36: &t.targetMap.emi,
		12: &t.initialize, 13: &t.finalize, 14: &t.load, 15: &t.unload,
	} {
		call(getCallback, code, address(function))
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
		t.call(function, args...)
	}
}

// A region is what the callbacks of one directive or routine share.
type region struct {
	id               uint64
	data, operation  uint64 // the tool writes these two
	task, targetTask uint64
	columns          []uint64
}

func (t *Tool) regionOf(site *event.Site) *region {
	if site.Tool == nil {
		r := &region{task: t.call(t.taskData), targetTask: t.call(t.targetTaskData)}
		if site.Action != event.Routine {
			r.id = t.ids.Add(1)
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
	case event.Mapped:
		t.mapped(e)
	case event.Kernel:
		return t.kernel(e)
	case event.Allocate, event.Free, event.Upload, event.Download, event.Copy, event.Associate, event.Disassociate:
		return t.operation(e)
	case event.DeviceStart:
		kind := t.text(e.Site.Info.Architecture)
		t.notify(t.initialize, device, kind, t.text(e.Site.Info.UID), uint64(t.lookup), 0)
	case event.Load:
		return func() {
			if e.Err == nil {
				t.modules.Store(module{e.Site.Device, e.Host.Begin}, struct{}{})
				t.notify(t.load, device, 0, 1<<64-1, 0, e.Host.Size(), uint64(e.Host.Begin), 0, uint64(e.Host.Begin))
			}
		}
	case event.Unload:
		t.unloaded(module{e.Site.Device, e.Host.Begin})
	case event.DeviceStop:
		t.modules.Range(func(m module, _ struct{}) bool {
			if m.device == e.Site.Device {
				t.unloaded(m)
			}
			return true
		})
		t.notify(t.finalize, device)
	}
	return nil
}

func (t *Tool) unloaded(m module) {
	if _, loaded := t.modules.Delete(m); loaded {
		t.notify(t.unload, uint64(m.device), uint64(m.image))
	}
}

// Tools for LLVM expect the plain kinds for nowait constructs too.
var targetKinds = [...]uint64{event.Region: 1, event.Enter: 2, event.Exit: 3, event.Update: 4}

func (t *Tool) directive(e *event.Event) (ended func()) {
	r, kind, device, caller := t.regionOf(e.Site), targetKinds[e.Site.Action], uint64(e.Site.Device), uint64(e.Site.Caller)
	report := func(endpoint uint64) {
		if t.target.emi != 0 {
			t.call(t.target.emi, kind, endpoint, device, r.task, r.targetTask, address(&r.data), caller)
		} else {
			t.notify(t.target.plain, kind, endpoint, device, r.task, r.id, caller)
		}
	}
	report(begin)
	return func() { report(end) }
}

func (t *Tool) kernel(e *event.Event) (ended func()) {
	r, teams := t.regionOf(e.Site), uint64(e.Launch.Teams[0])
	if r.operation = t.ids.Add(1); t.submit.emi == 0 {
		t.notify(t.submit.plain, r.id, r.operation, teams)
		return nil
	}
	t.call(t.submit.emi, begin, address(&r.data), address(&r.operation), teams)
	return func() { t.call(t.submit.emi, end, address(&r.data), address(&r.operation), teams) }
}

// operands returns the arguments of a data operation from its type to its size.
func operands(e *event.Event) []uint64 {
	host, device := []uint64{uint64(e.Host.Begin), uint64(e.Site.Host)}, []uint64{uint64(e.Device), uint64(e.Site.Device)}
	list := func(kind uint64, src, dst []uint64) []uint64 {
		return []uint64{kind, src[0], src[1], dst[0], dst[1], e.Size}
	}
	switch e.Kind {
	case event.Allocate:
		return list(1, host, device)
	case event.Upload:
		return list(2, host, device)
	case event.Download:
		return list(3, device, host)
	case event.Copy:
		return list(3, []uint64{uint64(e.Source), uint64(e.SourceDevice)}, device)
	case event.Free:
		return list(4, device, []uint64{0, 1<<64 - 1})
	case event.Associate:
		return list(5, host, device)
	}
	return list(6, host, device)
}

func (t *Tool) operation(e *event.Event) (ended func()) {
	r := t.regionOf(e.Site)
	r.operation = t.ids.Add(1)
	report := func(function uintptr, leading ...uint64) {
		t.notify(function, append(append(leading, operands(e)...), uint64(e.Site.Caller))...)
	}
	switch {
	case t.dataOp.emi != 0:
		report(t.dataOp.emi, begin, r.targetTask, address(&r.data), address(&r.operation))
		return func() { report(t.dataOp.emi, end, r.targetTask, address(&r.data), address(&r.operation)) }
	case e.Kind == event.Allocate: // only its end has the address
		return func() { report(t.dataOp.plain, r.id, r.operation) }
	}
	report(t.dataOp.plain, r.id, r.operation)
	return nil
}

func (t *Tool) mapped(e *event.Event) {
	if t.targetMap == (callback{}) {
		return
	}
	var items []event.Item
	for _, it := range e.Items {
		if it.Entry != nil && it.Host.Size() > 0 {
			items = append(items, it)
		}
	}
	r, n := t.regionOf(e.Site), len(items)
	if n == 0 {
		return
	}
	r.columns = make([]uint64, 4*n)
	flags := unsafe.Slice((*uint32)(unsafe.Pointer(&r.columns[3*n])), n)
	for i, it := range items {
		r.columns[i], r.columns[n+i], r.columns[2*n+i] = uint64(it.Host.Begin), uint64(it.Entry.Translate(it.Host.Begin)), it.Host.Size()
		flags[i] = mapFlags(it.Type, e.Site.Action)
	}
	function, subject := t.targetMap.plain, r.id
	if t.targetMap.emi != 0 {
		function, subject = t.targetMap.emi, address(&r.data)
	}
	t.call(function, subject, uint64(n), address(&r.columns[0]), address(&r.columns[n]), address(&r.columns[2*n]), address(&flags[0]), uint64(e.Site.Caller))
	runtime.KeepAlive(r)
}

// mapFlags returns a set of ompt_target_map_flag_t.
func mapFlags(t mapping.Type, action event.Action) uint32 {
	const alloc, release, remove, implicit = 0x04, 0x08, 0x10, 0x20
	flags := uint32(t & (mapping.To | mapping.From))
	switch {
	case t.Has(mapping.Delete):
		flags |= remove
	case flags == 0 && action == event.Exit:
		flags = release
	case flags == 0:
		flags = alloc
	}
	if t.Has(mapping.Implicit) {
		flags |= implicit
	}
	return flags
}
