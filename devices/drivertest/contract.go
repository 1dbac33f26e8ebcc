// Package drivertest checks a driver against the contract of package devices. Call it from the driver's tests:
//
//	func TestContract(t *testing.T) {
//		drivertest.Run(t, func() devices.Driver { return yours.New(0) })
//	}
package drivertest

import (
	"errors"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
)

// Run checks the drivers that create returns, which are not yet open.
func Run(t *testing.T, create func() devices.Driver) {
	for name, check := range map[string]func(*testing.T, devices.Driver){
		"blocks are aligned and disjoint": blocksAreAlignedAndDisjoint,
		"work runs in order":              workRunsInOrder,
		"an impossible size is refused":   impossibleSizeIsRefused,
		"concurrent queues share blocks":  queuesShareBlocks,
		"random batches match a model":    randomBatchesMatchAModel,
	} {
		t.Run(name, func(t *testing.T) {
			driver := create()
			require.NoError(t, driver.Open())
			t.Cleanup(func() { assert.NoError(t, driver.Close()) })
			check(t, driver)
		})
	}
}

// NewQueue returns a queue that is closed when the test ends.
func NewQueue(t *testing.T, driver devices.Driver) devices.Queue {
	q, err := driver.NewQueue()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, q.Close()) })
	return q
}

// Finish waits for a queue's work.
func Finish(q devices.Queue) error {
	event, err := q.Record()
	if event == nil {
		return err
	}
	done := make(chan error, 1)
	event.Notify(func(err error) { done <- err })
	return <-done
}

func blocksAreAlignedAndDisjoint(t *testing.T, driver devices.Driver) {
	q, sizes := NewQueue(t, driver), map[devices.Addr]uint64{}
	for round := range 2 {
		for size := uint64(1); size < 3<<20; size += 1 + size/7 {
			for _, size := range []uint64{size, (size + 63) &^ 63, (size + 4095) &^ 4095} {
				block, err := q.Alloc(size)
				require.NoError(t, err)
				require.NotContains(t, sizes, block)
				require.Zero(t, uint64(block)%(1<<bits.TrailingZeros64(size|devices.MaxAlign)), "%d bytes, round %d", size, round)
				sizes[block] = size
			}
		}
		var end devices.Addr
		for _, block := range slices.Sorted(maps.Keys(sizes)) {
			require.Greater(t, block+1, max(end, 1))
			end = block + devices.Addr(sizes[block])
			q.Free(block, sizes[block])
		}
		clear(sizes)
	}
}

func workRunsInOrder(t *testing.T, driver devices.Driver) {
	for _, size := range []uint64{8, 100, 9<<20 + 4} {
		q, half := NewQueue(t, driver), size/2
		block, err := q.Alloc(size)
		require.NoError(t, err)
		data, got := make([]byte, half), make([]byte, size)
		for i := range data {
			data[i] = byte(i % 251)
		}
		require.NoError(t, q.Upload(block, data))
		require.NoError(t, q.Copy(block+devices.Addr(half), block, half))
		require.NoError(t, q.Fill(block+1, 9, half-1))
		require.NoError(t, q.Download(got, block))
		require.NoError(t, Finish(q))
		require.True(t, slices.Equal(slices.Concat([]byte{0}, slices.Repeat([]byte{9}, int(half-1)), data), got), "%d bytes", size)
		q.Free(block, size)
	}
}

func impossibleSizeIsRefused(t *testing.T, driver devices.Driver) {
	q := NewQueue(t, driver)
	for _, size := range []uint64{1 << 46, 1 << 60, 1<<64 - 1} {
		_, err := q.Alloc(size)
		require.ErrorIs(t, err, devices.ErrOutOfMemory)
	}
	_, err := q.Alloc(64)
	require.NoError(t, err)
}

// Each queue fills blocks and passes them on; the next checks and frees them.
func queuesShareBlocks(t *testing.T, driver devices.Driver) {
	const queues, rounds, size = 4, 1000, 48
	var passed [queues]chan devices.Addr
	for i := range passed {
		passed[i] = make(chan devices.Addr, rounds)
	}
	var all sync.WaitGroup
	for i := range queues {
		q := NewQueue(t, driver)
		all.Go(func() {
			for range rounds {
				block, err := q.Alloc(size)
				assert.NoError(t, errors.Join(err, q.Fill(block, byte(i), size), Finish(q)))
				passed[i] <- block
			}
			from, got := (i+1)%queues, make([]byte, size)
			for range rounds {
				block := <-passed[from]
				assert.NoError(t, errors.Join(q.Download(got, block), Finish(q)))
				assert.Equal(t, slices.Repeat([]byte{byte(from)}, size), got)
				q.Free(block, size)
			}
		})
	}
	all.Wait()
}
