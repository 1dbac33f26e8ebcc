package ferry

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/mapping"
)

// Stats counts what a device has done. The counts are exact while it is idle.
type Stats struct {
	Launches        uint64
	UploadedBytes   uint64
	DownloadedBytes uint64
	PeerBytes       uint64 // copied in directly from other devices
	MemoryInUse     uint64 // bytes allocated for mappings, buffers and registered data

	// These two count the submitted Targets, Enters, Exits and Updates whose dependences have ended.
	Load   int // all that have not ended
	Queued int // those that wait for one of the device's own streams

	Failures    uint64 // operations that have failed or been skipped
	Evictions   uint64
	MemoryWaits uint64 // times that a task has had to wait for others to give memory back

	ContendedUpdates uint64 // transfers that had to queue behind another of the same mapping
	TableRetries     uint64 // changes to the table that started again because of another
}

// Stats returns the device's counts.
func (d *Device) Stats() Stats {
	s, a := d.inner().Core().Stats(), d.inner().Activity()
	return Stats{
		Launches: s.Launches, UploadedBytes: s.UploadedBytes, DownloadedBytes: s.DownloadedBytes, PeerBytes: s.PeerBytes,
		Load: a.Load, Queued: a.Queued, Failures: a.Failures, Evictions: a.Evictions, MemoryWaits: a.MemoryWaits,
		MemoryInUse:      s.AllocatedBytes - min(s.FreedBytes, s.AllocatedBytes),
		ContendedUpdates: s.OrderedUpdates, TableRetries: s.TableRetries,
	}
}

// RuntimeStats is a snapshot of a runtime's counts, which encoding/json can write.
type RuntimeStats struct {
	Unfinished  int    // operations that have been submitted and have not ended
	SubmitWaits uint64 // calls of Submit that have met Options.MaxQueued
	Devices     []Stats
}

// Stats returns the runtime's counts. It may be called while work goes on.
func (rt *Runtime) Stats() (s RuntimeStats) {
	s.Unfinished, s.SubmitWaits = rt.inner().Backlog()
	for _, d := range rt.Devices() {
		s.Devices = append(s.Devices, d.Stats())
	}
	return s
}

// An Event says that an operation has started or, if Ended is not zero, that it has ended.
type Event struct {
	Context context.Context // the one that it was given with
	Name    string          // from Op.Named, or else that of its kernel or its kind
	Device  int

	// It waits for its dependences until it is Ready, and then for a stream until it has Started.
	// A Target also waits there for memory and for its registered data. One that is skipped never starts.
	Submitted, Ready, Started, Ended time.Time
	Err                              error
}

func innerObserve(observe func(Event)) func(engine.Event) {
	if observe == nil {
		return nil
	}
	return func(e engine.Event) { observe(Event(e)) }
}

// A Mapping is one row of a device's table.
type Mapping struct {
	Name   string
	Host   uintptr // the address of the first byte, for display
	Size   uint64
	Device devices.Addr

	Refs, Holds int  // the two reference counts
	Associated  bool // it is a Buffer's memory, and Refs is not kept
	Shared      bool // it is the host's own memory
}

// Mappings returns the device's table in address order. It stops no other work,
// and leaves out a mapping whose first copy is still under way.
func (d *Device) Mappings() []Mapping {
	var rows []Mapping
	for e := range d.inner().Core().Table().All() {
		if state, r := e.State(), e.Range(); state.Stage() > mapping.Filling && state.Stage() < mapping.Gone {
			rows = append(rows, Mapping{
				Name: e.Origin().String(), Host: uintptr(r.Begin), Size: r.Size(), Device: e.Translate(r.Begin),
				Refs: state.Dynamic() + e.Loans(), Holds: state.Hold(),
				Associated: e.Storage() == mapping.Associated, Shared: e.Storage() == mapping.Shared,
			})
		}
	}
	slices.SortFunc(rows, func(a, b Mapping) int { return cmp.Compare(a.Host, b.Host) })
	return rows
}
