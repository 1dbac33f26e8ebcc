package omp

import (
	"slices"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/tools/event"
)

// A Caller is the thread and the place from which the program called.
type Caller struct {
	Thread uint64
	Frame  uintptr // an address in the entry point's frame, or 0 for the runtime's own work
	abi.Caller
}

// SetObserver adds or removes an observer.
func (r *Runtime) SetObserver(observer event.Observer, on bool) {
	r.mu.Lock("registration")
	defer r.mu.Unlock()
	var list []event.Observer
	if old := r.observers.Load(); old != nil {
		list = slices.DeleteFunc(slices.Clone(*old), func(o event.Observer) bool { return o == observer })
	}
	if on {
		list = append(list, observer)
	}
	if len(list) > 0 {
		r.observers.Store(&list)
	} else {
		r.observers.Store(nil)
	}
}

// IsObserved reports whether there is an observer.
func (r *Runtime) IsObserved() bool { return r.observers.Load() != nil }

// SetInfo is __tgt_set_info_flag.
func (r *Runtime) SetInfo(flags uint32) {
	r.info.SetFlags(flags)
	r.SetObserver(r.info, flags != 0)
}

// DumpTables is ompx_dump_mapping_tables.
func (r *Runtime) DumpTables() {
	for _, d := range r.devices.Devices() {
		r.info.DumpTable(&event.Site{Device: d.Number, Table: d.Table()})
	}
}

// site returns nil unless there is an observer. A nil device is the host.
func (r *Runtime) site(caller Caller, routine string, d *offload.Device) *event.Site {
	return r.renewSite(nil, caller, routine, d)
}

// renewSite may use again an old site whose work has ended.
func (r *Runtime) renewSite(old *event.Site, caller Caller, routine string, d *offload.Device) *event.Site {
	observers := r.observers.Load()
	if observers == nil {
		return nil
	}
	site := old.Renew(*observers)
	site.Action, site.Routine, site.Caller, site.Thread = event.Routine, routine, caller.Address, int(caller.Thread)
	site.Device, site.Host = r.DeviceCount(), r.DeviceCount()
	if r.keepsStacks && caller.Frame != 0 {
		site.Stack = r.stackOf(caller)
	}
	if d != nil {
		site.Device, site.Info, site.Table = d.Number, d.Info(), d.Table()
	}
	return site
}
