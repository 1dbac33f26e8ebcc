//go:build linux && cgo

package cuda

import (
	"cmp"
	"errors"
	"runtime"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/internal/gpumem"
	"github.com/ferry/ferry/internal/trace/probe"
)

// A stream is a devices.Queue on a CUDA stream of its own. A batch is the work from one Record to the next.
type stream struct {
	*device
	gpumem.Batch
	handle       uintptr
	ended, begun uintptr // the events of Record and of Mark

	busy      bool    // the driver has work of this batch
	hasKernel bool    // some of that work may take any time
	exposed   bool    // the program may add work of its own
	failure   error   // of the batch, found while ending it
	scratch   []block // to free when the batch has ended
	pinned    pinner
	staging   staging
	held      held
	postponed postponed
	next      start // reused by each launch

	// A mark may outlive the stream. Those who wait for one hold this.
	life   probe.Mutex
	closed bool
}

type block struct {
	address devices.Addr
	size    uint64
}

func (d *device) NewQueue() (devices.Queue, error) {
	s, err := d.newStream()
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (d *device) newStream() (s *stream, err error) {
	s = &stream{device: d}
	s.next.words, s.next.params = make([]uint64, 0, 16), make([]uintptr, 0, 16) // whole cache lines
	s.Init(d.pool, s)
	d.streams.Add(1)
	if s.handle, err = get[uintptr](d.context, cuStreamCreate, streamNonBlocking); err != nil {
		return nil, err
	}
	for _, event := range []*uintptr{&s.ended, &s.begun} {
		if *event, err = get[uintptr](d.context, cuEventCreate, eventSleepsUntimed); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *stream) Close() error {
	err := s.finish()
	s.life.Lock("stream marks")
	defer s.life.Unlock()
	s.closed = true
	s.streams.Add(-1)
	s.Leave()
	destroy := func(f *function, handle uintptr) {
		if handle != 0 {
			err = errors.Join(err, s.call(f, handle))
		}
	}
	destroy(cuMemFreeHost, uintptr(s.staging.base))
	destroy(cuEventDestroy, s.ended)
	destroy(cuEventDestroy, s.begun)
	destroy(cuStreamDestroy, s.handle)
	return unlessSticky(err)
}

// issue puts work on the CUDA stream, whose handle is f's last parameter.
func (s *stream) issue(f *function, args ...uintptr) error {
	if s.busy = true; s.postponed.active {
		kept := append(append(make([]uintptr, 0, len(args)+1), args...), s.handle)
		s.postponed.calls = append(s.postponed.calls, func() error { return s.call(f, kept...) })
		return nil
	}
	return s.holdCall(f, args)
}

func (s *stream) Copy(dst, src devices.Addr, size uint64) error {
	if err := s.BeforeDeviceWork(); err != nil || size == 0 {
		return err
	}
	return s.issue(cuMemcpyDtoDAsync, uintptr(dst), uintptr(src), uintptr(size))
}

func (s *stream) CopyFrom(dst devices.Addr, peer devices.Driver, src devices.Addr, size uint64) error {
	from, ok := peer.(*device)
	if !ok {
		return errors.New("the source is not a CUDA device of this driver")
	}
	if err := s.BeforeDeviceWork(); err != nil || size == 0 {
		return err
	}
	s.reach(from)
	return s.issue(cuMemcpyPeerAsync, uintptr(dst), s.id, uintptr(src), from.id, uintptr(size))
}

func (s *stream) Native() devices.Native {
	const cuda, nvidia = 1, 11 // programs test for omp_ifr_cuda, which LLVM reports
	s.exposed = true
	return devices.Native{Runtime: cuda, Vendor: nvidia, Device: s.device.handle, Context: s.id, Stream: s.handle}
}

func (s *stream) Record() (devices.Event, error) {
	if s.fail(s.Flush()); s.busy || s.exposed || s.postponed.active {
		return batchEnd{s}, nil
	}
	if s.staysCurrent { // the batch may have allocated, with no call to the driver
		return nil, s.settle(noContext.call(cuCtxSetCurrent, s.id))
	}
	return nil, s.settle(nil)
}

func (s *stream) finish() error {
	event, err := s.Record()
	if event != nil {
		return event.Wait()
	}
	return err
}

// fail keeps the first failure that no call has reported.
func (s *stream) fail(err error) {
	if s.failure == nil {
		s.failure = err
	}
}

// settle ends a batch whose work has ended with err.
func (s *stream) settle(err error) error {
	if s.failure != nil {
		err = s.failure
	}
	s.deliver(err == nil)
	s.pinned.Unpin()
	for _, b := range s.scratch {
		s.Free(b.address, b.size)
	}
	s.End()
	s.busy, s.hasKernel, s.failure, s.scratch = false, false, nil, s.scratch[:0]
	return err
}

// drain waits for the stream.
func (s *stream) drain() error {
	if s.postponed.active {
		return cmp.Or(s.postponed.catchUp(), s.drain())
	}
	// Waiting in the driver is quickest while each waiter has a processor. Few streams need not count theirs.
	if int(s.streams.Load()) <= runtime.NumCPU() {
		return s.spin()
	}
	if int(s.spinning.Add(1)) <= runtime.NumCPU() {
		defer s.spinning.Add(-1)
		return s.spin()
	}
	s.spinning.Add(-1)
	return s.sleep()
}

func (s *stream) spin() error {
	err := s.holdCall(cuStreamSynchronize, nil)
	if err == nil {
		err = s.release()
	}
	if err != nil {
		_ = s.call(cuStreamSynchronize, s.handle) // the work before the call that failed must end too
	}
	return err
}

func (s *stream) sleep() error {
	if err := cmp.Or(s.issue(cuEventRecord, s.ended), s.release()); err != nil {
		return cmp.Or(s.call(cuStreamSynchronize, s.handle), err)
	}
	return s.call(cuEventSynchronize, s.ended)
}

type batchEnd struct{ *stream }

func (e batchEnd) Wait() error { return e.settle(e.drain()) }

// Notify does not use cuLaunchHostFunc, which never calls back after a fault.
func (e batchEnd) Notify(done func(error)) {
	e.fail(e.release())
	e.spawn(func() { done(e.settle(cmp.Or(e.postponed.catchUp(), e.sleep()))) })
}

func (s *stream) Mark() (devices.Event, error) {
	if err := s.Flush(); err != nil {
		return nil, err
	}
	if !s.busy {
		return passed{}, nil
	}
	if err := cmp.Or(s.issue(cuEventRecord, s.begun), s.release()); err != nil || !s.postponed.active {
		return mark{s}, err
	}
	return postponedMark{mark{s}, s.postponed.seal()}, nil
}

type mark struct{ *stream }

func (m mark) Wait() error {
	m.life.Lock("stream marks")
	defer m.life.Unlock()
	if m.closed {
		return nil
	}
	return m.call(cuEventSynchronize, m.begun)
}

func (m mark) Notify(done func(error)) { m.spawn(func() { done(m.Wait()) }) }

// A postponedMark follows calls that may not have been made yet.
type postponedMark struct {
	mark
	makeCalls func() error
}

func (m postponedMark) Wait() error {
	if err := m.makeCalls(); err != nil {
		return err
	}
	return m.mark.Wait()
}

func (m postponedMark) Notify(done func(error)) { m.spawn(func() { done(m.Wait()) }) }

// passed is the mark of no work.
type passed struct{}

func (passed) Wait() error             { return nil }
func (passed) Notify(done func(error)) { done(nil) }
