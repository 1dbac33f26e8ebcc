package ferry

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/fakedevice"
)

// eventually is for a state that no event announces. Its limit only turns a hang into a failure.
func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, time.Minute, time.Millisecond)
}

// blockingKernel returns a kernel that says when it has started, and ends when release is called.
func blockingKernel(t *testing.T) (_ *Kernel, started <-chan struct{}, release func()) {
	starts, released := make(chan struct{}, 1024), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return Func("blocks", func(*Team) error {
		starts <- struct{}{}
		<-released
		return nil
	}), starts, release
}

// A manualExecutor runs work only within drain, until it is released.
type manualExecutor struct {
	work       []func()
	isReleased bool
}

func (e *manualExecutor) queue(work func()) {
	if e.isReleased {
		go work()
	} else {
		e.work = append(e.work, work)
	}
}

func (e *manualExecutor) drain() {
	for len(e.work) > 0 {
		work := e.work[0]
		e.work = e.work[1:]
		work()
	}
}

func (e *manualExecutor) release() { e.isReleased = true }

// A metered device has only so much memory. It has no peers.
type metered struct {
	devices.Driver
	size           int64
	used, refusals atomic.Int64
}

type meteredQueue struct {
	devices.Queue
	device *metered
}

func newMetered(driver devices.Driver, size int64) *metered {
	return &metered{Driver: driver, size: size}
}

func (m *metered) NewQueue() (devices.Queue, error) {
	q, err := m.Driver.NewQueue()
	return meteredQueue{q, m}, err
}

func (q meteredQueue) Alloc(size uint64) (devices.Addr, error) {
	if q.device.used.Add(int64(size)) > q.device.size {
		q.device.used.Add(-int64(size))
		q.device.refusals.Add(1)
		return 0, devices.ErrOutOfMemory
	}
	return q.Queue.Alloc(size)
}

func (q meteredQueue) Free(block devices.Addr, size uint64) {
	q.device.used.Add(-int64(size))
	q.Queue.Free(block, size)
}

// A fakeRunner is an asynchronous device, all of whose kernels are one function. That gets the launch's
// arguments, and a way to see the words at an address.
type fakeRunner struct {
	*fakedevice.Driver
	run func(args []uint64, words func(address uint64, n int) []uint64) error
}

type fakeImage struct {
	devices.Image
	kernel fakedevice.Kernel
}

func (r fakeRunner) Load(code []byte) (devices.Image, error) {
	image, err := r.Driver.Load(code)
	return fakeImage{image, func(launch *devices.Launch) error {
		return r.run(launch.Args, func(address uint64, n int) []uint64 {
			memory, err := r.Memory(devices.Addr(address), uint64(8*n))
			if err != nil {
				panic(err)
			}
			return unsafe.Slice((*uint64)(unsafe.Pointer(&memory[0])), n)
		})
	}}, err
}

func (im fakeImage) Kernel(string) (devices.Kernel, error) { return im.kernel, nil }

func addOne(args []uint64, words func(uint64, int) []uint64) error {
	words(args[0], 1)[0]++
	return nil
}
