package actors

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/yield"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// An Update asks for an entry's turn on behalf of a caller that has the entry pinned.
type Update struct {
	// Brief, if not nil, makes the whole update without waiting. The
	// actor may call it, which spares the caller from having to wake up in time.
	Brief func()
	// Answered ends when Brief has run or the caller has the turn. It fails if Brief panics.
	Answered queue.Future
	// Made is true afterwards if Brief has run. If not, the caller must call EndTurn.
	Made bool

	startsActor bool
	waiting     probe.Span
}

func (u *Update) make() (err error) {
	defer queue.Recover(&err)
	u.Brief()
	return nil
}

// Order sends u to e's actor, which answers updates in the order of their arrival.
// It is for a caller that did not get the turn from e.TryTurn.
func (d *Device) Order(e *mapping.Entry, u *Update) {
	d.counters.orderedUpdates.Inc()
	u.waiting, u.startsActor = probe.Begin(), e.WantTurn()
	yield.Point("entry actor: send")
	d.system.root.Send(d.entryActor(e), u)
}

// EndTurn gives up e's turn, to its actor if an update waits there.
func (d *Device) EndTurn(e *mapping.Entry) {
	if e.EndTurn() {
		yield.Point("entry actor: send")
		d.system.root.Send(d.entryActor(e), turnEnded{})
	}
}

func (d *Device) entryActor(e *mapping.Entry) *actor.PID {
	if pid, ok := d.entryActors.Load(e); ok {
		return pid
	}
	pid := d.system.spawn(&entryActor{entry: e}, onSender)
	if rival, lost := d.entryActors.LoadOrStore(e, pid); lost {
		d.system.stop(pid)
		return rival
	}
	d.activeEntries.Add(1)
	return pid
}

// Retire disposes of an entry whose state has become Retired: its place in the
// table, its storage and its actor.
func (d *Device) Retire(e *mapping.Entry, lane *queue.Lane) {
	d.table.Remove(e)
	// The address is 0 if the allocation failed.
	if begin := e.Translate(e.Range().Begin); e.Storage() == mapping.Allocated && begin != 0 {
		size, offset := mapping.Block(e.Base(), e.Range())
		lane.Free(begin-devices.Addr(offset), size)
	}
	if d.activeEntries.Load() == 0 {
		return
	}
	if pid, ok := d.entryActors.Load(e); ok {
		d.entryActors.Delete(e)
		d.activeEntries.Add(-1)
		d.system.stop(pid)
	}
}

type turnEnded struct{}

// maxBriefRun bounds the updates that the actor makes in a row. It runs on a
// sender, which has work of its own that the others may be waiting for.
const maxBriefRun = 64

// An entryActor owns the updates that wait for one entry. It exists from the
// entry's first contended update to its retirement, takes *Update and turnEnded,
// and never waits.
type entryActor struct {
	entry    *mapping.Entry
	waiting  fifo[*Update]
	hasTurn  bool
	briefRun int
}

func (a *entryActor) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *Update:
		a.waiting.push(message)
		a.hasTurn = a.hasTurn || message.startsActor
	case turnEnded:
		a.hasTurn, a.briefRun = true, 0
	}
	for a.hasTurn && a.waiting.len() > 0 {
		u, name := a.waiting.pop(), a.entry.Origin().String()
		u.waiting.End(probe.EntryWait, name)
		var err error
		if u.Made = u.Brief != nil && a.briefRun < maxBriefRun; u.Made {
			a.briefRun++
			service := probe.Begin()
			err = u.make()
			service.End(probe.EntryService, name)
		}
		a.hasTurn = u.Made && a.entry.EndTurn()
		u.Answered.Complete(err)
	}
}
