package actors

import (
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/ferry/ferry/queue"
)

// Stats counts what a device has done so far.
type Stats struct {
	queue.Traffic
	StreamJobs     uint64 // operations that went through a stream actor's mailbox
	OrderedUpdates uint64 // updates that went through an entry actor's mailbox
	TableRetries   uint64
}

// counters holds what many goroutines count. Traffic is counted by each lane,
// which has one writer, and summed when it is asked for.
type counters struct {
	streamJobs, orderedUpdates *xsync.Counter
	closedTraffic              *atomic.Pointer[queue.Traffic] // of streams that have been closed
}

func newCounters() counters {
	return counters{xsync.NewCounter(), xsync.NewCounter(), new(atomic.Pointer[queue.Traffic])}
}

// Stats returns the device's counts. They are exact while no work is running.
func (d *Device) Stats() Stats {
	stats := Stats{
		StreamJobs:     uint64(d.counters.streamJobs.Value()),
		OrderedUpdates: uint64(d.counters.orderedUpdates.Value()),
		TableRetries:   d.table.Retries(),
	}
	if closed := d.counters.closedTraffic.Load(); closed != nil {
		stats.Traffic = *closed
	}
	d.streams.Range(func(s *Stream, _ struct{}) bool {
		s.lane.AddTraffic(&stats.Traffic)
		return true
	})
	return stats
}

// forget drops a closed stream and keeps its counts.
func (d *Device) forget(s *Stream) {
	d.streams.Delete(s)
	for {
		old, sum := d.counters.closedTraffic.Load(), new(queue.Traffic)
		if old != nil {
			*sum = *old
		}
		s.lane.AddTraffic(sum)
		if d.counters.closedTraffic.CompareAndSwap(old, sum) {
			return
		}
	}
}
