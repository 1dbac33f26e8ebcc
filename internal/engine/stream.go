package engine

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/queue"
)

// A Stream runs operations in the order in which they are given to it.
type Stream struct {
	device *Device
	actor  *actors.Stream
	closed atomic.Bool
}

// NewStream returns a stream that has a driver queue of its own.
func (d *Device) NewStream() (*Stream, error) {
	actor, err := d.core.NewStream()
	if err != nil {
		return nil, d.wrap("new stream", err)
	}
	return &Stream{device: d, actor: actor}, nil
}

// Run is Device.Run in the stream's order.
func (s *Stream) Run(ctx context.Context, op *Op, after *Dependences) error {
	return s.device.newTask(ctx, s, op).run(after)
}

// Submit is Device.Submit in the stream's order.
func (s *Stream) Submit(ctx context.Context, op *Op, after *Dependences) *queue.Future {
	return s.device.newTask(ctx, s, op).submit(after)
}

// TrySubmit is Device.TrySubmit in the stream's order.
func (s *Stream) TrySubmit(ctx context.Context, op *Op, after *Dependences) (*queue.Future, error) {
	return s.device.newTask(ctx, s, op).trySubmit(after)
}

// Close waits for the stream's work and releases its queue.
func (s *Stream) Close() error {
	err := s.Run(context.Background(), new(Call(func(context.Context) error { return nil })), nil)
	if s.closed.Store(true); errors.Is(err, actors.ErrClosed) {
		err = nil
	}
	return errors.Join(err, s.device.wrap("close stream", s.actor.Close()))
}
