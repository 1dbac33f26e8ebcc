package ferry

import (
	"context"

	"github.com/ferry/ferry/internal/engine"
)

// A Stream runs operations on one device in the order in which they are given to
// it. Each has the one before it as a [Dependence].
type Stream engine.Stream

func (s *Stream) inner() *engine.Stream { return (*engine.Stream)(s) }

// NewStream returns a stream that has a driver queue of its own.
func (d *Device) NewStream() (*Stream, error) {
	stream, err := d.inner().NewStream()
	return (*Stream)(stream), err
}

// Run is [Device.Run] in the stream's order.
func (s *Stream) Run(ctx context.Context, op Op, after ...Dependence) error {
	return ordered(s.inner().NewTask(ctx, &op.inner), after).Run()
}

// Submit is [Device.Submit] in the stream's order.
func (s *Stream) Submit(ctx context.Context, op Op, after ...Dependence) *Future {
	return (*Future)(ordered(s.inner().NewTask(ctx, &op.inner), after).Submit())
}

// TrySubmit is [Device.TrySubmit] in the stream's order.
func (s *Stream) TrySubmit(ctx context.Context, op Op, after ...Dependence) (*Future, error) {
	done, err := ordered(s.inner().NewTask(ctx, &op.inner), after).TrySubmit()
	return (*Future)(done), err
}

// Close waits for the stream's work and releases its queue. It returns a failure
// of that work that has not been seen. Closing the runtime closes its streams too.
func (s *Stream) Close() error { return s.inner().Close() }
