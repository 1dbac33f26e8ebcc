package host

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/drivertest"
	"github.com/ferry/ferry/devices/internal/pool"
	"github.com/ferry/ferry/internal/raw"
)

// openHeap returns a queue on each of two devices. Only the test ages their heap.
func openHeap(t *testing.T, keeps int64) (h *heap, first, second devices.Queue) {
	h = newHeap(keeps)
	h.willAge.Store(true)
	var queues []devices.Queue
	for _, d := range newDrivers(2, h, imageStore{}) {
		require.NoError(t, d.Open())
		t.Cleanup(func() { assert.NoError(t, d.Close()) })
		queues = append(queues, drivertest.NewQueue(t, d))
	}
	return h, queues[0], queues[1]
}

func allocate(t *testing.T, q devices.Queue, count int, size uint64) []devices.Addr {
	blocks := make([]devices.Addr, count)
	for i := range blocks {
		var err error
		blocks[i], err = q.Alloc(size)
		require.NoError(t, err)
	}
	return blocks
}

func free(q devices.Queue, blocks []devices.Addr, size uint64) {
	for _, block := range blocks {
		q.Free(block, size)
	}
}

func TestALargeBlockServesAnotherDeviceAndASmallerSize(t *testing.T) {
	_, first, second := openHeap(t, followsUse)
	blocks := allocate(t, first, 1, 256<<20)
	free(first, blocks, 256<<20)
	assert.Equal(t, blocks, allocate(t, second, 1, 130<<20))
	free(second, blocks, 130<<20)
	assert.Equal(t, blocks, allocate(t, first, 1, 256<<20), "it has kept its size")
}

func TestAGrowingArrayLeavesOneBlock(t *testing.T) {
	h, q, _ := openHeap(t, followsUse)
	for size := uint64(1 << 20); size < 1<<30; size += size / 8 {
		free(q, allocate(t, q, 1, size), size)
		assert.Equal(t, 1, h.mappings.Size())
	}
}

func TestSizeAfterSizeDoesNotPileUp(t *testing.T) {
	const phase = 64 << 20
	h, q, _ := openHeap(t, followsUse)
	for size := uint64(512); size <= phase; size += size / 2 {
		free(q, allocate(t, q, int(phase/spaceOf(pool.Class(size))), size), size)
		require.Less(t, h.mapped.Load()-h.swept, int64(3*phase), "after blocks of %d bytes", size)
	}
}

func TestALoopOverSeveralSizesSettles(t *testing.T) {
	h, q, _ := openHeap(t, followsUse)
	pass := func() (pages []*mapping) {
		for _, size := range []uint64{40 << 20, 60 << 20, 3 << 20, 64 << 10} {
			free(q, allocate(t, q, 3, size), size)
		}
		h.age()
		h.mappings.Range(func(_ devices.Addr, m *mapping) bool { pages = append(pages, m); return true })
		return pages
	}
	pass()
	settled := pass()
	for range 3 {
		for _, m := range pass() {
			assert.Contains(t, settled, m)
		}
	}
}

func TestUnwantedMemoryGoesBackUnasked(t *testing.T) {
	d := openDriver(t)
	q := drivertest.NewQueue(t, d)
	large, small := allocate(t, q, 4, 100<<20), allocate(t, q, 100_000, 1000)
	free(q, large, 100<<20)
	free(q, small, 1000)
	assert.Eventually(t, func() bool { return d.heap.mapped.Load() <= alwaysKept && !d.heap.willAge.Load() }, time.Minute, agingPeriod/10)
}

func TestTheSettingIsAllThatIsKept(t *testing.T) {
	for keeps, blocks := range map[int64]int{0: 0, 150 << 20: 2, 1 << 40: 4} {
		h, q, _ := openHeap(t, keeps)
		free(q, allocate(t, q, 4, 64<<20), 64<<20)
		assert.Equal(t, blocks, h.mappings.Size())
		h.age()
		h.age()
		assert.Equal(t, blocks, h.mappings.Size())
	}
}

func TestASweepFreesThePagesBetweenLiveBlocks(t *testing.T) {
	for class := range cachedClasses {
		h, q, _ := openHeap(t, followsUse)
		size := pool.ClassSize(class)
		blocks := allocate(t, q, 20*batchLen(class), size)
		for _, block := range blocks {
			require.NoError(t, q.Fill(block, 1, size))
		}
		live := blocks[10*batchLen(class)+1]
		free(q, blocks[:10*batchLen(class)+1], size)
		free(q, blocks[10*batchLen(class)+2:], size)
		q.(*hostQueue).flush()
		h.releaseIdle()
		for _, block := range blocks {
			sharesPage := block/page <= (live+devices.Addr(size)-1)/page && live/page <= (block+devices.Addr(size)-1)/page
			if m, _ := h.mappings.Load(blocks[0]); m != nil && block-m.base < arenaSize && !sharesPage {
				require.NotContains(t, string(raw.Bytes(block, size)), "\x01", "%d bytes", size)
			}
		}
		require.Equal(t, int(size), bytes.Count(raw.Bytes(live, size), []byte{1}), "%d bytes", size)
		q.Free(live, size)
		q.(*hostQueue).flush()
		h.releaseIdle()
		require.Zero(t, h.mapped.Load(), "%d bytes", size)
	}
}

func TestSweepsLeaveBlocksInUseAlone(t *testing.T) {
	h, first, second := openHeap(t, 0)
	var users sync.WaitGroup
	for mark, q := range map[byte]devices.Queue{1: first, 2: second} {
		users.Go(func() {
			for range 400 {
				size := 1 + rand.Uint64N(1<<rand.IntN(19))
				blocks := allocate(t, q, 1+rand.IntN(40), size)
				for _, block := range blocks {
					assert.NoError(t, q.Fill(block, mark, size))
				}
				h.releaseIdle()
				for _, block := range blocks {
					assert.Equal(t, int(size), bytes.Count(raw.Bytes(block, size), []byte{mark}))
				}
				free(q, blocks, size)
				q.(*hostQueue).flush()
			}
		})
	}
	users.Wait()
}

func TestARefusalNamesTheLimit(t *testing.T) {
	var before unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_DATA, &before))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: min(1<<44, before.Cur), Max: before.Max}))
	defer func() { assert.NoError(t, unix.Setrlimit(unix.RLIMIT_DATA, &before)) }()
	_, q, _ := openHeap(t, followsUse)
	_, err := q.Alloc(1 << 45)
	assert.ErrorContains(t, err, "ulimit -")
}
