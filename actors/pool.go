package actors

import (
	"runtime"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// Submit runs op on one of the device's own streams, once the given futures have
// ended, and returns at once. If one of them failed, op is skipped and its future
// gets that error. Until then op occupies no stream.
func (d *Device) Submit(op queue.Op, after ...*queue.Future) *queue.Future {
	if _, admitted := d.requests.enter(); !admitted {
		return queue.Completed(ErrClosed)
	}
	done, pool := new(queue.Future), d.transferPool
	if launcher, ok := op.(launcher); ok && launcher.RunsKernel() {
		pool = d.kernelPool
	}
	j := &job{op: op, done: done, pool: pool}
	if len(after) == 0 {
		d.system.root.Send(pool, j)
		return done
	}
	// Even a job that will be skipped goes through a stream, so that a failure
	// runs down a long chain of dependents without recursion.
	j.after = queue.Join(after...)
	j.after.OnComplete(func(error) { d.system.root.Send(pool, j) })
	return done
}

// A launcher is an operation that may run a kernel. Those have a pool of their own, as a
// kernel keeps its stream for as long as it likes, and may be waiting for a transfer.
type launcher interface{ RunsKernel() bool }

// A batch is an operation that runs many, and tells a tracer itself how long each has waited.
type batch interface{ TracesItsWaits() }

func (d *Device) returnToPool(pool *actor.PID, stream *Stream) {
	d.system.root.Send(pool, stream)
	d.requests.leave()
}

// A poolActor is a child of the device actor that hands ready jobs to idle streams.
// It has its own mailbox, so that loading an image holds up no job. It takes
// *job, and *Stream for a stream that has become idle.
type poolActor struct {
	device  *Device
	ready   fifo[*job]
	idle    []*Stream // the most recently used comes last, and is used first
	streams int
}

// maxPoolStreams bounds the jobs that a pool runs at once. There are more streams than
// processors, because a job that waits for its device keeps its stream.
func maxPoolStreams() int { return max(16, 4*runtime.GOMAXPROCS(0)) }

func (a *poolActor) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *job:
		if _, isBatch := message.op.(batch); !isBatch {
			message.queued = probe.Begin()
		}
		a.ready.push(message)
	case *Stream:
		a.idle = append(a.idle, message)
	}
	for a.ready.len() > 0 && (len(a.idle) > 0 || a.grow()) {
		stream := a.idle[len(a.idle)-1]
		a.idle = a.idle[:len(a.idle)-1]
		stream.post(a.ready.pop())
	}
}

// grow adds an idle stream, and reports whether there is one to use.
func (a *poolActor) grow() bool {
	for a.streams < a.device.poolLimit && a.ready.len() > 0 {
		stream, err := a.device.newStream()
		if err == nil {
			a.streams++
			a.idle = append(a.idle, stream)
			return true
		}
		if a.streams > 0 {
			break // the jobs can wait for a stream that exists
		}
		a.ready.pop().done.Complete(err)
		a.device.requests.leave()
	}
	return false
}
