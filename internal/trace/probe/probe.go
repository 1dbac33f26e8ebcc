// Package probe holds the points at which ferry trace sees the runtime. It knows
// nothing of eBPF: while no tracer is attached, a point costs one load and one branch.
//
// A hit of a uprobe costs far more than most of what is timed. So the runtime times
// each event itself, and reports the slow ones and a random sample of the others.
package probe

import (
	"math/rand/v2"
	"sync/atomic"
	"time"
	"unsafe"
)

// A Site is a kind of event. A tracer may be of another release, so the numbers never change.
type Site uint8

// The sites.
const (
	Insert Site = iota
	Remove
	EntryWait
	EntryService
	StreamQueue
	FutureWait
	DeviceWait
	LockWait
	LockHold
	RegistryWrite
)

// Every event that takes SlowEvent is reported, and one in SampleRate of the others.
const (
	SlowEvent  = 100 * time.Microsecond
	SampleRate = 256
)

// The tracer finds switches by their first bytes, even in a stripped file, and
// the kernel counts its attachments in them.
var switches = struct {
	mark      [16]byte
	on, exact uint32
}{mark: [16]byte{'F', 'E', 'R', 'R', 'Y', '-', 'S', 'W', 'I', 'T', 'C', 'H', 'E', 'S', '-', '1'}}

var start = time.Now()

// A Span is when an event began, or 0 if no tracer was attached then.
type Span int64

// Begin starts an event.
func Begin() Span {
	if atomic.LoadUint32(&switches.on) == 0 {
		return 0
	}
	return now()
}

//go:noinline
func now() Span { return Span(time.Since(start)) }

// End ends an event that concerns the variable or the lock of that name, which may be empty.
func (s Span) End(site Site, name string) {
	if s != 0 {
		s.Report(site, name, 0, 0)
	}
}

// Report is End for a Span that is not 0, with the event's shard and its retries.
func (s Span) Report(site Site, name string, shard, retries uint64) {
	took, weight := time.Duration(now()-s), uint64(1)
	if took < SlowEvent && atomic.LoadUint32(&switches.exact) == 0 {
		if weight = SampleRate; rand.Uint32()%SampleRate != 0 {
			return
		}
	}
	hit(uint64(site), uint64(took), shard, retries, weight, unsafe.StringData(name), len(name))
}
