package actors

import (
	"runtime/debug"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// A Stream runs operations on one device, one at a time and in the order of
// their submission. Its methods are safe for concurrent use.
type Stream struct {
	device *Device
	lane   *queue.Lane // belongs to whoever is running the oldest job
	jobs   gate
	pid    atomic.Pointer[actor.PID] // spawned for the first job that needs it
	closed queue.Future
	_      [16]byte // fills two cache lines, so that threads' streams share none
}

// A job is an operation on its way through a stream actor.
type job struct {
	op     queue.Op
	after  *queue.Future // may be nil
	done   *queue.Future
	queued probe.Span // until it starts, or starts to wait for after
	// startsStream is set on a job that found the stream idle. The actor gets
	// the lane with this message; otherwise it has it, or will hear of it.
	startsStream bool
	// pool, if set, gets the stream back when that is through with the job.
	pool *actor.PID
}

type (
	laneFreed struct{} // a blocking caller has finished its own job
	resume    struct{} // the future that the running job waits for has ended
)

// Run carries op out and returns its result. On an idle stream it does so on the
// calling goroutine, without a message or an allocation.
func (s *Stream) Run(op queue.Op) (err error) {
	if !s.jobs.enterIfIdle() {
		return s.Submit(op).Wait()
	}
	hasReturned := false
	defer func() {
		if !hasReturned { // asking recover each time would cost as much as all the rest
			err = &queue.PanicError{Value: recover(), Stack: debug.Stack()}
		}
		if s.lane.Blocking = false; !s.jobs.leaveIfAlone() && s.jobs.leave() {
			s.send(laneFreed{})
		}
	}()
	s.lane.Blocking = true
	wait, err := op.Advance(s.lane)
	for ; wait != nil; wait, err = op.Advance(s.lane) {
		_ = wait.Wait() // the op reads the outcome itself
	}
	hasReturned = true
	return err
}

// Submit queues op for the stream's actor and returns at once. It starts when
// the earlier jobs and the given futures have ended. If one of those futures
// failed, op is skipped and its future gets that error.
func (s *Stream) Submit(op queue.Op, after ...*queue.Future) *queue.Future {
	j := &job{op: op, done: new(queue.Future), queued: probe.Begin()}
	if len(after) > 0 {
		j.after = queue.Join(after...)
	}
	done := j.done
	s.post(j)
	return done
}

func (s *Stream) post(j *job) {
	wasIdle, admitted := s.jobs.enter()
	if !admitted {
		j.done.Complete(ErrClosed)
		return
	}
	j.startsStream = wasIdle
	s.send(j)
}

func (s *Stream) advance(op queue.Op) (_ *queue.Future, err error) {
	defer queue.Recover(&err)
	return op.Advance(s.lane)
}

func (s *Stream) send(message any) {
	system := s.device.system
	if s.pid.Load() == nil {
		if pid := system.spawn(&streamActor{stream: s}, system.background); !s.pid.CompareAndSwap(nil, pid) {
			system.stop(pid)
		}
	}
	system.root.Send(s.pid.Load(), message)
}

// Close refuses new work, waits for the rest, and releases the driver's queue.
func (s *Stream) Close() error {
	if s.jobs.close() {
		_ = s.jobs.drained.Wait()
		if pid := s.pid.Load(); pid != nil {
			s.device.system.stop(pid)
		}
		err := s.lane.Close()
		s.device.forget(s)
		s.closed.Complete(err)
	}
	return s.closed.Wait()
}

// A streamActor owns the stream's waiting jobs and, while it has one to run, the lane. It takes *job,
// laneFreed, resume, and the *queue.PanicError of a job that has ended its goroutine. It never waits:
// a job that needs a future is left at the head of the queue until resume arrives.
type streamActor struct {
	stream    *Stream
	waiting   fifo[*job]
	hasLane   bool
	suspended bool
}

func (a *streamActor) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *job:
		a.stream.device.counters.streamJobs.Inc()
		a.waiting.push(message)
		a.hasLane = a.hasLane || message.startsStream
	case laneFreed:
		a.hasLane = true
	case resume:
		a.suspended = false
	case *queue.PanicError:
		a.suspended = false
		a.finish(message)
	}
	for a.hasLane && !a.suspended && a.waiting.len() > 0 {
		a.step()
	}
}

func (a *streamActor) step() {
	hasReturned := false
	defer func() {
		if !hasReturned { // the job has called runtime.Goexit, and the mailbox goes on elsewhere
			a.suspended = true
			a.stream.send(&queue.PanicError{Stack: debug.Stack()})
		}
	}()
	wait, err := a.advance(a.waiting.first())
	if hasReturned = true; wait != nil {
		a.suspended = true
		wait.OnComplete(func(error) { a.stream.send(resume{}) })
		return
	}
	a.finish(err)
}

func (a *streamActor) finish(err error) {
	j := a.waiting.pop()
	// Leave first, so that whoever the future wakes finds the stream idle.
	a.hasLane = a.stream.jobs.leave()
	if j.pool != nil {
		a.stream.device.returnToPool(j.pool, a.stream)
	}
	j.done.Complete(err)
}

func (a *streamActor) advance(j *job) (*queue.Future, error) {
	j.queued.End(probe.StreamQueue, "")
	if j.queued = 0; j.after != nil {
		done, err := j.after.Poll()
		if !done {
			return j.after, nil
		}
		if j.after = nil; err != nil {
			return nil, err
		}
	}
	return a.stream.advance(j.op)
}
