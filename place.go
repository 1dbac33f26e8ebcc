package ferry

import (
	"context"

	"github.com/ferry/ferry/internal/engine"
)

// Run is [Device.Run] on a device that is chosen as for [Runtime.Submit].
func (rt *Runtime) Run(ctx context.Context, op Op, after ...Dependence) error {
	return ordered(rt.inner().NewTask(ctx, &op.inner), after).Run()
}

// Submit is [Device.Submit] on a device that is chosen when op is ready.
//
// The candidates are the devices that can run its kernel and hold its registered data, and among those the
// ones that have most of its other maps and buffers. It goes where its registered data is,
// unless that device is much busier than another. [Options.Place] can choose otherwise.
func (rt *Runtime) Submit(ctx context.Context, op Op, after ...Dependence) *Future {
	return (*Future)(ordered(rt.inner().NewTask(ctx, &op.inner), after).Submit())
}

// TrySubmit is [Device.TrySubmit] on a device that is chosen as for [Runtime.Submit].
func (rt *Runtime) TrySubmit(ctx context.Context, op Op, after ...Dependence) (*Future, error) {
	done, err := ordered(rt.inner().NewTask(ctx, &op.inner), after).TrySubmit()
	return (*Future)(done), err
}

// A Candidate is a device that [Options.Place] may choose.
type Candidate struct {
	Device       int
	MissingBytes uint64 // of the registered data that the task reads, what is not valid there
	Load         int    // as in Stats
}

type placement = func(context.Context, string, []Candidate) int

func innerPlace(place placement) func(context.Context, string, []engine.Candidate) int {
	if place == nil {
		return nil
	}
	return func(ctx context.Context, name string, inner []engine.Candidate) int {
		candidates := make([]Candidate, len(inner))
		for i := range inner {
			candidates[i] = Candidate(inner[i])
		}
		return place(ctx, name, candidates)
	}
}
