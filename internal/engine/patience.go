package engine

import (
	"context"
	"reflect"
	"runtime"

	"github.com/ferry/ferry/queue"
)

// A patience says how long a submitter waits for room. One that is inside a task may be what all the
// queued tasks are waiting for, and so it goes beyond the bound where waiting might never end.
type patience uint8

const (
	waitsForRoom    patience = iota
	waitsForDevices          // while they have work, each end of which makes room
	neverWaits               // it takes up a stream or one of the Executor's workers, which that work may need
)

// The program's function may submit with the context that it is given, on any goroutine, or on
// its own goroutine with any context. So both the context and the stack say that it is inside.
type inside struct {
	context.Context
	patience patience
	done     *queue.Future
}

type insideKey struct{}

func (in *inside) Value(key any) any {
	if key == (insideKey{}) {
		return in
	}
	return in.Context.Value(key)
}

func (t *Task) contextInside(p patience) context.Context {
	if outer, ok := t.ctx.(*inside); ok { // a chain of calls would otherwise keep all its links
		return &inside{outer.Context, p, t.done}
	}
	return &inside{t.ctx, p, t.done}
}

func (b *bound) callInside(t *Task, f func(context.Context) error) error {
	switch {
	case b == nil || t.isBlocking && !t.isOrdered: // no task can be waiting for it
		return f(t.ctx)
	case t.isBlocking || !b.runtime.hasProgramsExecutor:
		return callPatiently(t.contextInside(waitsForDevices), f)
	}
	return callOnWorker(t.contextInside(neverWaits), f)
}

//go:noinline
func callPatiently(ctx context.Context, f func(context.Context) error) error { return f(ctx) }

//go:noinline
func callOnWorker(ctx context.Context, f func(context.Context) error) error { return f(ctx) }

//go:noinline
func callKernel(team *Team, run func(*Team) error) error { return run(team) }

var patienceBeneath = map[uintptr]patience{
	reflect.ValueOf(callPatiently).Pointer(): waitsForDevices,
	reflect.ValueOf(callOnWorker).Pointer():  neverWaits,
	reflect.ValueOf(callKernel).Pointer():    neverWaits,
}

func patienceOf(ctx context.Context) (least patience) {
	if in, ok := ctx.Value(insideKey{}).(*inside); ok {
		if done, _ := in.done.Poll(); !done {
			least = in.patience
		}
	}
	var returns [64]uintptr
	for skip, n := 0, len(returns); n == len(returns); skip += n {
		n = runtime.Callers(skip, returns[:])
		for _, pc := range returns[:n] {
			if f := runtime.FuncForPC(pc - 1); f != nil {
				least = max(least, patienceBeneath[f.Entry()])
			}
		}
	}
	return least
}
