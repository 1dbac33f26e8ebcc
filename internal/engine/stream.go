package engine

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/engine/depend"
)

// A Stream runs operations in the order in which they are given to it.
type Stream struct {
	device *Device
	actor  *actors.Stream
	order  depend.Subject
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

// NewTask returns a task that will follow the stream's earlier ones.
func (s *Stream) NewTask(ctx context.Context, op *Op) *Task {
	t := s.device.NewTask(ctx, op)
	t.stream = s
	return t
}

// Close waits for the stream's work and releases its queue.
func (s *Stream) Close() error {
	err := s.NewTask(context.Background(), new(stagedOp("close stream", func(*Task) (*stage, error) { return nil, nil }))).Run()
	if s.closed.Store(true); errors.Is(err, actors.ErrClosed) {
		err = nil
	}
	return errors.Join(err, s.device.wrap("close stream", s.actor.Close()))
}
