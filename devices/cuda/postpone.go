//go:build linux && cgo

package cuda

import "sync"

// The driver may not return from a copy of pageable memory until that copy and all
// earlier work of its stream have ended, and a stream actor must not wait. So a stream
// postpones such a call and all later ones of its batch. Whoever waits for the batch,
// or for a mark in it, makes them.
type postponed struct {
	active  bool
	calls   []func() error
	earlier func() error // makes the calls before the last seal
}

// postpone applies to the later calls of the batch.
func (s *stream) postpone() error {
	s.postponed.active = true
	return s.release()
}

// seal returns a function that makes all the calls so far, and stops at a failure.
// Any goroutine may call it, and each gets the outcome of the one time that it ran.
func (p *postponed) seal() func() error {
	calls, earlier := p.calls, p.earlier
	p.calls, p.earlier = nil, sync.OnceValue(func() (err error) {
		if earlier != nil {
			err = earlier()
		}
		for i := 0; err == nil && i < len(calls); i++ {
			err = calls[i]()
		}
		return err
	})
	return p.earlier
}

// catchUp makes the postponed calls, after which the stream calls the driver at once again.
func (p *postponed) catchUp() error {
	if !p.active {
		return nil
	}
	makeCalls := p.seal()
	*p = postponed{}
	return makeCalls()
}
