package ferry

import (
	"cmp"
	"slices"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/mapping"
)

// Stats counts what a device has done. The counts are exact while it is idle.
type Stats struct {
	Launches        uint64
	UploadedBytes   uint64
	DownloadedBytes uint64
	MemoryInUse     uint64 // bytes allocated for mappings and buffers

	ContendedUpdates uint64 // transfers that had to queue behind another of the same mapping
	TableRetries     uint64 // changes to the table that started again because of another
}

// Stats returns the device's counts.
func (d *Device) Stats() Stats {
	s := d.inner().Core().Stats()
	return Stats{
		Launches: s.Launches, UploadedBytes: s.UploadedBytes, DownloadedBytes: s.DownloadedBytes,
		MemoryInUse:      s.AllocatedBytes - min(s.FreedBytes, s.AllocatedBytes),
		ContendedUpdates: s.OrderedUpdates, TableRetries: s.TableRetries,
	}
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
