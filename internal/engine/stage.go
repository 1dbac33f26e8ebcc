package engine

import (
	"context"
	"runtime/debug"

	"github.com/ferry/ferry/internal/guest/labels"
	"github.com/ferry/ferry/queue"
)

// A stage is one step of an operation that is not a single construct: work on a device, a function on the
// host, or a wait. No stream is held between stages, so they cannot starve one another.
type stage struct {
	device *Device
	work   queue.Op
	host   func() error
	// poll is called until it returns no future, as the Advance of a queue.Op is.
	poll func() (*queue.Future, error)
	// then, if set, gets the stage's error and returns the next stage or the result.
	then func(error) (*stage, error)
}

func (s *stage) next(err error) (*stage, error) {
	if s.then == nil {
		return nil, err
	}
	return s.then(err)
}

func unlessFailed(next *stage) func(error) (*stage, error) {
	return func(err error) (*stage, error) {
		if err != nil {
			return nil, err
		}
		return next, nil
	}
}

// finally makes cleanUp run after s and all the stages that follow it.
func finally(s *stage, cleanUp func()) *stage {
	wrapped := *s
	wrapped.then = func(err error) (*stage, error) {
		next, err := s.next(err)
		if next == nil {
			cleanUp()
			return nil, err
		}
		return finally(next, cleanUp), nil
	}
	return &wrapped
}

// until returns a stage that waits for each future that pending returns, and ends when there is none or one has failed.
func until(pending func() *queue.Future) *stage {
	var last *queue.Future
	return &stage{poll: func() (*queue.Future, error) {
		if last != nil {
			if _, err := last.Poll(); err != nil {
				return nil, err
			}
		}
		last = pending()
		return last, nil
	}}
}

// guard gives the outcome of f to then, also if f panics or ends its goroutine.
func guard(f func() error, then func(error)) {
	var err error
	hasReturned := false
	defer func() {
		if !hasReturned {
			err = &queue.PanicError{Value: recover(), Stack: debug.Stack()}
		}
		then(err)
	}()
	err, hasReturned = f(), true
}

// firstStage returns the stage that begins a task, which may run the program's mappers.
func (t *Task) firstStage() *stage {
	var second *stage
	return &stage{
		host: func() (err error) {
			if err = t.reasonToSkip(); err == nil {
				t.announceStart()
				second, err = t.op.staged(t)
			}
			return err
		},
		then: func(err error) (*stage, error) { return unlessFailed(second)(err) },
	}
}

// body returns the stage that runs one of the program's functions.
func (t *Task) body(f func(context.Context) error) *stage {
	return &stage{host: func() error { return t.runtime.bound.callInside(t, f) }}
}

// runStages carries the task out on the calling goroutine.
func (t *Task) runStages() {
	s, err := t.firstStage(), error(nil)
	defer func() {
		if s != nil { // the goroutine is ending, and a Data region must still be left
			t.carryOn(s.next(&queue.PanicError{Stack: debug.Stack()}))
		}
	}()
	for s != nil {
		switch {
		case s.host != nil:
			guard(s.host, func(outcome error) { err = outcome })
		case s.poll != nil:
			var wait *queue.Future
			for wait, err = s.poll(); wait != nil; wait, err = s.poll() {
				_ = wait.Wait()
			}
		default:
			err = t.runWork(s.device, s.work)
		}
		if s, err = s.next(err); err != nil {
			s = nil
		}
	}
	t.end(err)
}

// carryOn starts the next stage in the background, or ends the task.
func (t *Task) carryOn(s *stage, err error) {
	switch {
	case s == nil || err != nil:
		t.end(err)
	case s.host != nil:
		t.runtime.options.Executor(func() { t.runOnHost(s) })
	case s.poll != nil:
		if wait, err := s.poll(); wait == nil {
			t.carryOn(s.next(err))
		} else {
			wait.OnComplete(func(error) { t.carryOn(s, nil) })
		}
	default:
		t.submitWork(s.device, s.work).OnComplete(func(err error) { t.carryOn(s.next(err)) })
	}
}

// runOnHost goes straight on to a next stage that is for the host too.
func (t *Task) runOnHost(s *stage) {
	own, hasReturned := labels.Adopt(t.ctx), false
	guard(func() error {
		err := s.host()
		hasReturned = true
		return err
	}, func(err error) {
		own.Restore()
		if next, err := s.next(err); hasReturned && err == nil && next != nil && next.host != nil {
			t.runOnHost(next)
		} else {
			t.carryOn(next, err)
		}
	})
}
