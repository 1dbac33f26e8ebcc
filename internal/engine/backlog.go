package engine

import (
	"context"
	"sync/atomic"

	"github.com/ferry/ferry/queue"
)

// A backlog counts the tasks that have not ended.
type backlog struct {
	clock atomic.Uint64 // orders submissions and the seeing of failures
	_     [56]byte      // the tasks' ends write only the next line

	tasks   atomic.Int64 // plus closedBit
	emptied signal
	_       [48]byte
}

const closedBit = 1 << 62

// add counts a task, or reports that it is too late. While the runtime closes it takes only blocking
// ones, which the bodies of earlier tasks may need.
func (b *backlog) add(blocking bool) bool {
	for {
		tasks := b.tasks.Load()
		if tasks == closedBit || tasks > closedBit && !blocking {
			return false
		} else if b.tasks.CompareAndSwap(tasks, tasks+1) {
			return true
		}
	}
}

func (b *backlog) remove() {
	if b.tasks.Add(-1)&^closedBit == 0 {
		b.emptied.raise()
	}
}

func (b *backlog) len() int { return int(b.tasks.Load() &^ closedBit) }

func (b *backlog) close() { b.tasks.Or(closedBit) }

func (b *backlog) awaitEmpty(ctx context.Context) error {
	for {
		emptied := b.emptied.next()
		if b.len() == 0 {
			return nil
		} else if err := await(ctx, emptied); err != nil {
			return err
		}
	}
}

// A signal tells of a change, and costs one load if nobody listens. Call next before looking at what may change.
type signal struct{ listened atomic.Pointer[queue.Future] }

func (s *signal) next() *queue.Future {
	for {
		if f := s.listened.Load(); f != nil {
			return f
		}
		s.listened.CompareAndSwap(nil, new(queue.Future))
	}
}

func (s *signal) raise() {
	if s.listened.Load() != nil {
		if f := s.listened.Swap(nil); f != nil {
			f.Complete(nil)
		}
	}
}
