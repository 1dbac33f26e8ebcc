package engine

import "github.com/ferry/ferry/queue"

// A stage is one step of an operation: work on a device, or a function on the
// host. No stream is held between stages, so they cannot starve one another.
type stage struct {
	device *Device
	work   queue.Op
	host   func() error
	// then, if set, gets the stage's error and returns the next stage or the result.
	then func(error) (*stage, error)
}

func (s *stage) next(err error) (*stage, error) {
	if s.then == nil {
		return nil, err
	}
	return s.then(err)
}

func (s *stage) runOnHost() (err error) {
	defer queue.Recover(&err)
	return s.host()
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
