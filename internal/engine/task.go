package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/engine/coherence"
	"github.com/ferry/ferry/internal/engine/depend"
	"github.com/ferry/ferry/internal/guest/labels"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A Task is an Op that has a place in the order of other operations. Give it its dependences, and then call one
// of Run, Submit and TrySubmit. It serves again once it has ended, so nothing may touch it after it has been handed on.
type Task struct {
	// A task that has waited long is in no cache, so what the ends of its predecessors need lies together.
	resume func(error) // awaitNext
	before []depend.Predecessor
	taskState

	runtime  *Runtime
	maps     []Map
	accesses []depend.Access // of addresses
}

// taskState is what a task does not keep for the next.
type taskState struct {
	awaited        int // before[awaited:] have ended
	followsFailure bool

	isBlocking, isOrdered, hasSlot, isLoad bool
	step                                   taskStep
	watch                                  *watch // of its context, while it waits with a slot

	device *Device // nil until the runtime has placed it
	stream *Stream // may be nil
	event  *Event  // if there is an observer
	rank   coherence.Rank
	share  uint64 // of the device's budget, while it is in a readyQueue
	queued probe.Span
	op     opHeader

	ctx     context.Context
	done    *queue.Future // apart from the task, so that keeping it keeps nothing else
	refusal error         // why it cannot run, if that is known early
	call    *call
}

// NewTask returns a task for the runtime to place.
func (rt *Runtime) NewTask(ctx context.Context, op *Op) *Task {
	t, _ := rt.tasks.Get().(*Task)
	if t == nil {
		t = rt.allocateTask()
	}
	t.ctx, t.op, t.done = ctx, op.opHeader, new(queue.Future)
	t.op.at, t.maps = rt.observers.locate(), append(t.maps, op.maps()...)
	return t
}

// allocateTask puts the first predecessors right beside the task.
func (rt *Runtime) allocateTask() *Task {
	all := new(struct {
		before [4]depend.Predecessor
		Task
	})
	t := &all.Task
	t.runtime, t.resume, t.before = rt, t.awaitNext, all.before[:0]
	return t
}

func (t *Task) recycle() {
	const mostKept = 1024
	if max(cap(t.maps), cap(t.accesses), cap(t.before)) > mostKept {
		return
	}
	clear(t.maps)
	clear(t.accesses)
	clear(t.before)
	t.taskState, t.maps, t.accesses, t.before = taskState{}, t.maps[:0], t.accesses[:0], t.before[:0]
	t.runtime.tasks.Put(t)
}

// After makes the task wait for a future.
func (t *Task) After(f *queue.Future) {
	t.before = append(t.before, depend.Predecessor{Done: f, Passes: depend.Always})
}

// Access orders the task by the data at an address.
func (t *Task) Access(p unsafe.Pointer, writes bool) {
	t.accesses = append(t.accesses, depend.Access{Address: p, Writes: writes})
}

// IgnoreFailuresOf keeps the dependences that add gives the task from passing a failure on.
func (t *Task) IgnoreFailuresOf(add func()) {
	futures, accesses := len(t.before), len(t.accesses)
	for add(); futures < len(t.before); futures++ {
		t.before[futures].Passes = depend.Never
	}
	for ; accesses < len(t.accesses); accesses++ {
		t.accesses[accesses].Passes = depend.Never
	}
}

// enter gives the task its place in the order.
func (t *Task) enter() error {
	rt := t.runtime
	if t.stream != nil && t.stream.closed.Load() || !rt.backlog.add(t.isBlocking) {
		return actors.ErrClosed
	}
	var room [8]depend.Access
	accesses := append(room[:0], t.accesses...)
	if t.stream != nil {
		accesses = append(accesses, depend.Access{Subject: &t.stream.order, Writes: true, Passes: depend.DownStream})
	}
	for i := 0; i < len(t.maps) && t.op.usesHandles; i++ {
		switch m := &t.maps[i]; {
		case m.Form != FormHandle:
		case m.Details.Handle == nil || m.Details.Handle.runtime != rt:
			t.refusal = fmt.Errorf("argument %d: the Handle was not registered with this runtime", i)
		default:
			accesses = append(accesses, depend.Access{Subject: &m.Details.Handle.order, Writes: m.Type.Has(mapping.From)})
		}
	}
	t.rank = coherence.Rank{Priority: t.op.priority, Time: rt.backlog.clock.Add(1)}
	if t.isOrdered = len(accesses) > 0; t.isOrdered {
		t.before = rt.graph.Add(t.done, accesses, t.before)
	}
	t.awaited = len(t.before)
	t.noteSubmission()
	return nil
}

// pending returns a predecessor that has not ended, or nil. It tries the newest first, which will probably end last.
func (t *Task) pending() *queue.Future {
	for ; t.awaited > 0; t.awaited-- {
		done, err := t.before[t.awaited-1].Done.Poll()
		if !done {
			return t.before[t.awaited-1].Done
		}
		t.followsFailure = t.followsFailure || err != nil
	}
	return nil
}

// inherited returns the failure that the task gets from its predecessors, which have all ended.
func (t *Task) inherited() error {
	if !t.followsFailure {
		return nil
	}
	for _, p := range t.before {
		_, err := p.Done.Poll()
		switch {
		case err == nil || p.Passes == depend.Never:
		case p.Passes == depend.Always:
			return err
		case asFailure(err).seenBefore(t.rank.Time), p.Passes == depend.DownStream && t.onlyFollows(asFailure(err)):
		default:
			return err
		}
	}
	return nil
}

func (t *Task) onlyFollows(failed *failure) bool {
	return slices.ContainsFunc(t.before, func(p depend.Predecessor) bool {
		_, err := p.Done.Poll()
		return p.Passes == depend.Never && asFailure(err) == failed
	})
}

func (t *Task) reasonToSkip() error {
	if err := t.inherited(); err != nil && !t.op.cleansUp {
		return err
	} else if t.refusal == nil && t.ctx.Err() != nil {
		return context.Cause(t.ctx)
	}
	return t.refusal
}

func (t *Task) end(err error) {
	rt, done := t.runtime, t.done
	if t.call != nil {
		t.endConstruct(err)
	}
	if err != nil {
		err = t.fail(err)
	}
	if t.isLoad {
		t.device.load.Add(-1)
	}
	rt.bound.leave(t.hasSlot) // before the callbacks, which may submit the next
	t.announceEnd(err)
	done.Complete(err)
	rt.graph.Remove(t.accesses)
	t.recycle()
	rt.backlog.remove()
}

// fail returns the failure that the task ends with, which is its own unless it is inherited.
func (t *Task) fail(err error) *failure {
	d := t.deviceOrFirst()
	if d.failed.Add(1); asFailure(err) != nil {
		return asFailure(err)
	}
	return d.newFailure(&t.op, err)
}

func (t *Task) deviceOrFirst() *Device {
	if t.device == nil {
		return t.runtime.devices[0]
	}
	return t.device
}

// Run carries the task out on the calling goroutine.
func (t *Task) Run() error {
	ctx, done := t.ctx, t.done
	t.isBlocking = true
	if err := t.enter(); err != nil {
		return t.deviceOrFirst().wrap(t.op.name, err)
	}
	for wait := t.pending(); wait != nil; wait = t.pending() {
		if err := await(ctx, wait); err != nil {
			// The caller hears at once, but what follows the task must still follow all before it.
			skipped := t.deviceOrFirst().newFailure(&t.op, err)
			t.refusal = skipped
			t.awaitNext(nil)
			return markSeen(skipped)
		}
	}
	defer labels.AdoptIfAny(ctx).Restore()
	if t.becomeReady(); t.op.staged != nil {
		t.runStages()
	} else {
		guard(func() error { return t.runWork(t.device, t) }, t.end)
	}
	_, err := done.Poll()
	return markSeen(err)
}

func (t *Task) runWork(d *Device, work queue.Op) error {
	if t.stream != nil && t.stream.device == d {
		return t.stream.actor.Run(work)
	}
	return d.runNow(work)
}

// TrySubmit queues the task if there is room.
func (t *Task) TrySubmit() (*queue.Future, error) {
	done := t.done
	if err := t.enqueue(false); err != nil {
		return nil, t.deviceOrFirst().wrap(t.op.name, err)
	}
	return done, nil
}

// Submit queues the task, and waits only for room.
func (t *Task) Submit() *queue.Future {
	done := t.done
	if err := t.enqueue(true); err != nil {
		done.Complete(&failure{error: t.deviceOrFirst().wrap(t.op.name, err), clock: &t.runtime.backlog.clock})
	}
	return done
}

func (t *Task) enqueue(mayWait bool) error {
	bound := t.runtime.bound
	// A task whose context ends while it waits for room still takes its place in
	// the order, without a slot, so that its dependents are skipped with it.
	err := bound.take(t.ctx, mayWait)
	if t.hasSlot = err == nil; !mayWait && errors.Is(err, ErrQueueFull) {
		return err
	}
	if err := t.enter(); err != nil {
		bound.leave(t.hasSlot)
		return err
	}
	if bound != nil && t.hasSlot && t.pending() != nil && t.ctx.Done() != nil {
		t.watch = bound.watch(t.ctx)
	}
	t.awaitNext(nil)
	return nil
}

// awaitNext listens to one predecessor at a time, so it costs nothing for those that have ended meanwhile.
// A ready task goes to a stream actor or to the Executor even if it is to be skipped: its mappers
// do not run on the submitter, and a failure passes down a long chain without recursion.
func (t *Task) awaitNext(error) {
	if wait := t.pending(); wait != nil {
		wait.OnComplete(t.resume)
		return
	}
	if t.watch != nil && !t.watch.leave() {
		t.hasSlot = false
	}
	if t.becomeReady(); t.op.staged != nil {
		t.carryOn(t.firstStage(), nil)
		return
	}
	t.isLoad = true
	t.device.load.Add(1)
	switch {
	case t.stream != nil:
		t.stream.actor.Submit(t).OnComplete(t.end)
	case t.op.kind == mapping.Region:
		t.device.kernels.add(t)
	default:
		t.device.transfers.add(t)
	}
}

func (t *Task) becomeReady() {
	if t.noteReadiness(); t.device == nil {
		t.place()
	}
}

func (t *Task) submitWork(d *Device, work queue.Op) *queue.Future {
	if t.stream != nil && t.stream.device == d {
		return t.stream.actor.Submit(work)
	}
	return d.core.Submit(work)
}
