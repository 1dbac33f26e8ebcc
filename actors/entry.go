package actors

import (
	"unsafe"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/share"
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
	// Claim is for ferry's own use. If the actor has seated it, the caller must leave that seat in place of calling EndTurn.
	Claim *share.Claim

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
	d.system.root.Send(d.entryActor(e).pid, u)
}

// EndTurn gives up e's turn, to its actor if an update waits there.
func (d *Device) EndTurn(e *mapping.Entry) {
	if e.EndTurn() {
		yield.Point("entry actor: send")
		d.system.root.Send(d.entryActor(e).pid, turnEnded{})
	}
}

// ShareTurn seats a claim beside the updates that are sharing e's turn, and reports whether it could. It is for ferry's own use.
func (d *Device) ShareTurn(e *mapping.Entry, claim *share.Claim) bool {
	if !claim.Return(unsafe.Pointer(e)) {
		if a, exists := d.entryActors.Load(e); exists {
			a.board.Enter(claim)
		}
	}
	if claim.IsSeated() && e.HasAttachments() && touchesAttachment(e, claim) {
		claim.Leave()
	}
	return claim.IsSeated()
}

// touchesAttachment is for a caller that has e's turn, or shares it.
func touchesAttachment(e *mapping.Entry, claim *share.Claim) bool {
	mask := e.Mask(mapping.HostAddr(claim.Begin))
	if mask.Layout = nil; mask.Attached != nil {
		for range mask.Within(claim.End - claim.Begin) {
			return true
		}
	}
	return false
}

func (d *Device) entryActor(e *mapping.Entry) *entryActor {
	if a, ok := d.entryActors.Load(e); ok {
		return a
	}
	a := &entryActor{entry: e}
	a.pid, a.board.Subject, a.board.Drained = d.system.spawn(a, onSender), unsafe.Pointer(e), func() { d.EndTurn(e) }
	if rival, lost := d.entryActors.LoadOrStore(e, a); lost {
		d.system.stop(a.pid)
		return rival
	}
	d.activeEntries.Add(1)
	return a
}

// Retire disposes of an entry whose state has become Retired: its place in the
// table, its storage and its actor.
func (d *Device) Retire(e *mapping.Entry, lane *queue.Lane) {
	if d.activeEntries.Load() != 0 {
		d.stopEntryActor(e)
	}
	begin := e.Translate(e.Range().Begin) // 0 if the allocation failed
	d.table.Remove(e)                     // after which a kept entry may live again
	if e.Storage() == mapping.Allocated && begin != 0 {
		size, offset := mapping.Block(e.Base(), e.Range())
		lane.Free(begin-devices.Addr(offset), size)
	}
}

func (d *Device) stopEntryActor(e *mapping.Entry) {
	if a, ok := d.entryActors.Load(e); ok {
		d.entryActors.Delete(e)
		d.activeEntries.Add(-1)
		d.system.stop(a.pid)
	}
}

type turnEnded struct{}

// maxBriefRun bounds the updates that the actor makes in a row. It runs on a
// sender, which has work of its own that the others may be waiting for.
const maxBriefRun = 64

// An entryActor owns the updates that wait for one entry. It exists from the
// entry's first contended update to its retirement, takes *Update and turnEnded,
// and never waits. While updates are disjoint it leaves the turn with its board,
// where they need no message, until one comes that must be ordered.
type entryActor struct {
	entry    *mapping.Entry
	pid      *actor.PID
	board    share.Board
	last     share.Claim // the range of the update before
	waiting  fifo[*Update]
	hasTurn  bool
	briefRun int
}

func (a *entryActor) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *Update:
		a.waiting.push(message)
		a.hasTurn = a.hasTurn || message.startsActor
		a.board.Close()
	case turnEnded:
		a.hasTurn, a.briefRun = true, 0
	}
	for a.hasTurn && a.waiting.len() > 0 && !a.shareTurn() {
		u, name := a.next()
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

func (a *entryActor) next() (u *Update, name string) {
	u, name = a.waiting.pop(), a.entry.Origin().String()
	if u.waiting.End(probe.EntryWait, name); u.Claim != nil {
		a.last.Begin, a.last.End = u.Claim.Begin, u.Claim.End
	}
	return u, name
}

// shareTurn seats the first updates that can run together, and reports whether there were any.
// Unless one is known to be apart from the update before it, it keeps the whole turn: the next may well overlap too.
func (a *entryActor) shareTurn() (isShared bool) {
	for a.waiting.len() > 0 {
		claim := a.waiting.first().Claim
		if claim == nil || a.last.End == 0 || claim.Overlaps(a.last.Begin, a.last.End) || touchesAttachment(a.entry, claim) || !a.board.Seat(claim) {
			break
		}
		if isShared { // the board counts as one update, however many sit there
			a.entry.EndTurn()
		}
		u, _ := a.next()
		isShared = true
		u.Answered.Complete(nil)
	}
	if isShared {
		a.hasTurn = false
		a.board.Open(a.waiting.len() == 0)
	}
	return isShared
}
