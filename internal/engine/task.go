package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/engine/depend"
	"github.com/ferry/ferry/queue"
)

// Dependences are what an operation waits for.
type Dependences struct {
	Futures  []*queue.Future
	Accesses []depend.Access
}

// A task is an Op that has a place in the order of other operations.
type task struct {
	ctx    context.Context
	device *Device
	stream *Stream // may be nil
	op     taskOp

	done   *queue.Future // apart from the task, so that keeping it keeps nothing else
	ticket depend.Ticket
	time   uint64
	// before[:explicit] are the futures that were named; the rest come from data or the stream.
	before   []*queue.Future
	explicit int
	hasSlot  bool
	call     *call
}

// taskOp is an Op without the room for maps that it does not use.
type taskOp struct {
	opHeader
	maps []Map
}

func (d *Device) newTask(ctx context.Context, stream *Stream, op *Op) *task {
	op.at = d.runtime.observers.locate()
	return &task{ctx: ctx, device: d, stream: stream, op: taskOp{op.opHeader, slices.Clone(op.maps())}, done: new(queue.Future)}
}

// order enters the task, and returns a future for all that it must wait for.
func (t *task) order(after *Dependences, blocking bool) (*queue.Future, error) {
	rt := t.device.runtime
	if t.stream != nil && t.stream.closed.Load() {
		return nil, actors.ErrClosed
	}
	if err := rt.backlog.add(blocking); err != nil {
		return nil, err
	}
	var deps Dependences
	if after != nil {
		deps = *after
	}
	if t.stream != nil {
		deps.Accesses = append(deps.Accesses, depend.Access{Key: t.stream, Writes: true})
	}
	t.time, t.before, t.explicit = rt.backlog.clock.Add(1), deps.Futures, len(deps.Futures)
	if len(deps.Accesses) > 0 {
		t.before = rt.graph.Add(&t.ticket, t.done, deps.Accesses, t.before)
	}
	return queue.Join(t.before...), nil
}

// reasonToSkip returns the failure that the task inherits, or its context's error.
func (t *task) reasonToSkip() error {
	for i, f := range t.before {
		if _, err := f.Poll(); err != nil && (i < t.explicit || !asFailure(err).seenBefore(t.time)) {
			return err
		}
	}
	return context.Cause(t.ctx)
}

// begin returns the task's first stage. All that it waits for has ended.
func (t *task) begin() (*stage, error) {
	if err := t.reasonToSkip(); err != nil {
		return nil, err
	}
	if t.op.staged != nil {
		return t.op.staged(t)
	}
	t.call = t.device.runtime.calls.Get().(*call)
	return &stage{device: t.device, work: t.call}, t.call.prepare(t.device, &t.op.opHeader, t.op.maps)
}

func (t *task) end(err error) {
	rt := t.device.runtime
	if t.call != nil {
		t.call.reset()
		rt.calls.Put(t.call)
	}
	if err != nil && asFailure(err) == nil {
		err = rt.backlog.newFailure(t.device.wrap(t.op.name, err))
		rt.options.Logger.Debug("ferry: an operation failed", "error", err)
	}
	if t.hasSlot {
		rt.backlog.freeSlot() // before the callbacks, which may submit the next
	}
	if t.done.Complete(err); err == nil {
		rt.graph.Succeed(&t.ticket)
	}
	rt.backlog.remove()
}

// run carries the task out on the calling goroutine.
func (t *task) run(after *Dependences) error {
	ready, err := t.order(after, true)
	if err != nil {
		return t.device.wrap(t.op.name, err)
	}
	if err := await(t.ctx, ready); err != nil {
		// The caller hears at once, but what follows the task must still follow all before it.
		skipped := t.device.runtime.backlog.newFailure(t.device.wrap(t.op.name, err))
		ready.OnComplete(func(error) { t.end(t.inheritedOr(skipped)) })
		return markSeen(skipped)
	}
	s, err := t.begin()
	for s != nil && err == nil {
		s, err = s.next(t.runStage(s))
	}
	t.end(err)
	_, err = t.done.Poll()
	return markSeen(err)
}

func (t *task) inheritedOr(own *failure) error {
	if err := t.reasonToSkip(); asFailure(err) != nil {
		return err
	}
	return own
}

func (t *task) runStage(s *stage) error {
	switch {
	case s.host != nil:
		return s.runOnHost()
	case t.stream != nil && t.stream.device == s.device:
		return t.stream.actor.Run(s.work)
	}
	return s.device.runNow(s.work)
}

func (t *task) trySubmit(after *Dependences) (*queue.Future, error) {
	if err := t.enqueue(after, false); err != nil {
		return nil, t.device.wrap(t.op.name, err)
	}
	return t.done, nil
}

func (t *task) submit(after *Dependences) *queue.Future {
	err := t.enqueue(after, true)
	if errors.Is(err, actors.ErrClosed) {
		t.done.Complete(&failure{error: t.device.wrap(t.op.name, err), clock: &t.device.runtime.backlog.clock})
	}
	return t.done
}

func (t *task) enqueue(after *Dependences, mayWait bool) error {
	backlog := &t.device.runtime.backlog
	// A task whose context ends while it waits for room still takes its place in
	// the order, without a slot, so that its dependents are skipped with it.
	err := backlog.takeSlot(t.ctx, mayWait)
	if t.hasSlot = err == nil; errors.Is(err, ErrQueueFull) && !mayWait {
		return err
	}
	ready, err := t.order(after, false)
	if err != nil {
		if t.hasSlot {
			backlog.freeSlot()
		}
		return err
	}
	ready.OnComplete(t.start)
	return nil
}

// start hands a task that is ready to a stream actor, which also begins it: its
// mappers do not run on the submitter, and a failure passes down a long chain
// without recursion.
func (t *task) start(error) {
	if t.op.staged != nil {
		t.device.runtime.options.Executor(func() { t.carryOn(t.begin()) })
		return
	}
	t.submitWork(t.device, t).OnComplete(t.end)
}

// Advance implements queue.Op for a task that is a single construct.
func (t *task) Advance(lane *queue.Lane) (*queue.Future, error) {
	if t.call == nil {
		if _, err := t.begin(); err != nil {
			return nil, err
		}
	}
	return t.call.Advance(lane)
}

func (t *task) submitWork(d *Device, work queue.Op) *queue.Future {
	if t.stream != nil && t.stream.device == d {
		return t.stream.actor.Submit(work)
	}
	return d.core.Submit(work)
}

// carryOn starts the next stage in the background, or ends the task.
func (t *task) carryOn(s *stage, err error) {
	switch {
	case s == nil || err != nil:
		t.end(err)
	case s.host != nil:
		t.device.runtime.options.Executor(func() { t.carryOn(s.next(s.runOnHost())) })
	default:
		t.submitWork(s.device, s.work).OnComplete(func(err error) { t.carryOn(s.next(err)) })
	}
}
