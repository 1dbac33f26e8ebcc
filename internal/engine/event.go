package engine

import (
	"context"
	"time"
)

// An Event says how far a task has got.
type Event struct {
	Context                          context.Context
	Name                             string
	Device                           int
	Submitted, Ready, Started, Ended time.Time
	Err                              error
}

func (t *Task) noteSubmission() {
	if t.runtime.options.Observe != nil {
		t.event = &Event{Context: t.ctx, Name: t.op.title(), Submitted: time.Now()}
	}
}

func (t *Task) noteReadiness() {
	if t.event != nil {
		t.event.Ready = time.Now()
	}
}

func (t *Task) announceStart() {
	if t.event != nil {
		t.event.Started = time.Now()
		t.announce()
	}
}

func (t *Task) announceEnd(err error) {
	if t.event != nil {
		t.event.Ended, t.event.Err = time.Now(), withoutSeeing(err)
		t.announce()
	}
}

func (t *Task) announce() {
	t.event.Device = t.device.core.Number
	mustReturn("Options.Observe", func() { t.runtime.options.Observe(*t.event) })
}

// Activity is what the engine counts of a device, beside the traffic of its streams.
type Activity struct {
	Queued, Load                     int
	Failures, Evictions, MemoryWaits uint64
}

// Activity returns the device's counts.
func (d *Device) Activity() Activity {
	return Activity{
		Queued: d.kernels.len() + d.transfers.len(), Load: int(d.load.Load()),
		Failures: d.failed.Load(), Evictions: d.memory.Evictions.Load(), MemoryWaits: d.memory.Waits.Load(),
	}
}

// Backlog returns the number of tasks that have not ended, and that of the submissions which have met the bound.
func (rt *Runtime) Backlog() (tasks int, waits uint64) {
	if rt.bound != nil {
		waits = rt.bound.waits.Load()
	}
	return rt.backlog.len(), waits
}
