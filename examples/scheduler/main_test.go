package main

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
)

// One worker would deadlock at once if anything waited for a future on it.
func TestOneWorkerIsEnough(t *testing.T) {
	pool, a := startWorkers(1), randomMatrix(6*tileSize)
	defer pool.stop()
	tiles, err := factorize(pool, host.Drivers(), a)
	require.NoError(t, err)
	require.NoError(t, verify(a, tiles))

	tiles[5][2].elements[7] += 1e-6
	require.Error(t, verify(a, tiles))
}

func TestAKernelsErrorEndsTheFactorization(t *testing.T) {
	pool, a := startWorkers(2), randomMatrix(4*tileSize)
	defer pool.stop()
	a.SetSym(200, 200, -1)
	_, err := factorize(pool, host.Drivers(), a)
	require.ErrorIs(t, err, errNotPositiveDefinite)
}

// A meeting makes the first kernel and the first upload to the last device wait
// for each other, so the factorization ends only if they run at the same time.
type meeting struct {
	devices.Driver
	last           bool
	kernel, upload *atomic.Bool
	both           *sync.WaitGroup
}

type meetingQueue struct {
	devices.Queue
	meeting
}

func (m meeting) NewQueue() (devices.Queue, error) {
	q, err := m.Driver.NewQueue()
	return meetingQueue{q, m}, err
}

func (q meetingQueue) meet(first *atomic.Bool) {
	if first.CompareAndSwap(false, true) {
		q.both.Done()
		q.both.Wait()
	}
}

func (q meetingQueue) Upload(dst devices.Addr, src []byte) error {
	if q.last {
		q.meet(q.upload)
	}
	return q.Queue.Upload(dst, src)
}

func (q meetingQueue) Launch(kernel devices.Kernel, launch *devices.Launch) error {
	q.meet(q.kernel)
	return q.Queue.Launch(kernel, launch)
}

func (q meetingQueue) Close() error { return q.Queue.Close() }

func TestTransfersOverlapKernels(t *testing.T) {
	pool, a := startWorkers(4), randomMatrix(4*tileSize)
	defer pool.stop()
	shared, drivers := meeting{kernel: new(atomic.Bool), upload: new(atomic.Bool), both: new(sync.WaitGroup)}, host.Drivers()
	shared.both.Add(2)
	for i, driver := range drivers {
		shared.Driver, shared.last = driver, i == len(drivers)-1
		drivers[i] = shared
	}
	tiles, err := factorize(pool, drivers, a)
	require.NoError(t, err)
	require.NoError(t, verify(a, tiles))
}
