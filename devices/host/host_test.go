package host

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/drivertest"
	"github.com/ferry/ferry/devices/internal/pool"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/queue"
)

func TestContract(t *testing.T) {
	drivertest.Run(t, func() devices.Driver { return New(0) })
}

func TestEachSizeGetsTheSmallestClassThatHoldsIt(t *testing.T) {
	for class := range classCount {
		size := pool.ClassSize(class)
		require.Equal(t, class, pool.Class(size))
		require.Equal(t, class+1, pool.Class(size+1))
	}
	assert.EqualValues(t, maxCachedBlock, pool.ClassSize(cachedClasses-1))
	assert.EqualValues(t, maxBlock, pool.ClassSize(classCount-1))
}

func openDriver(t *testing.T) *driver {
	d := New(0).(*driver)
	require.NoError(t, d.Open())
	t.Cleanup(func() {
		assert.NoError(t, d.Close())
		assert.Zero(t, d.heap.mappings.Size())
	})
	return d
}

func TestBlocksFreedOnOneQueueServeAnother(t *testing.T) {
	d := openDriver(t)
	producer, consumer := drivertest.NewQueue(t, d), drivertest.NewQueue(t, d)
	for range 100000 {
		block, err := producer.Alloc(1024)
		require.NoError(t, err)
		consumer.Free(block, 1024)
	}
	assert.Equal(t, 1, d.heap.mappings.Size(), "one arena is enough")
}

func TestArraysOfOneSizeBeginInDifferentCacheLines(t *testing.T) {
	lane, err := queue.NewLane(openDriver(t))
	require.NoError(t, err)
	defer func() { assert.NoError(t, lane.Close()) }()
	for _, size := range []uint64{minStaggered, 80 << 10, maxCachedBlock, 256 << 10, 4 << 20} {
		for _, align := range []uint64{16, 256, page} {
			var blocks []devices.Addr
			lines := map[devices.Addr]bool{}
			for i := range 32 {
				block, err := lane.AllocStaggered(size, align)
				require.NoError(t, err)
				require.Zero(t, uint64(block)%max(align, cacheLine))
				lane.Fill(block, byte(i), size)
				blocks, lines[block%page] = append(blocks, block), true
			}
			assert.GreaterOrEqual(t, len(lines), int(min(8, page/align)), "%d bytes, aligned to %d", size, align)
			for i, block := range blocks {
				require.Equal(t, int(size), bytes.Count(raw.Bytes(block, size), []byte{byte(i)}), "two blocks overlap")
				lane.Free(block, size)
			}
		}
	}
}

func TestACorruptImageIsAnError(t *testing.T) {
	_, err := openDriver(t).Load([]byte("\x7fELF and then nonsense"))
	require.Error(t, err)
}

func FuzzImages(f *testing.F) {
	for _, path := range []string{"/lib/x86_64-linux-gnu/libdl.so.2", "/bin/true"} {
		if image, err := os.ReadFile(path); err == nil {
			f.Add(image)
			f.Add(image[:len(image)/2])
		}
	}
	f.Fuzz(func(t *testing.T, image []byte) {
		definitions(image)
		object, err := readObject(image)
		if err != nil {
			return
		}
		if rebound, err := object.rebind(func(string) uintptr { return 1 }); err == nil {
			assert.Len(t, rebound, len(image))
			if object.symbols != nil {
				object.dropLibraries(rebound, func(string) bool { return true })
			}
		}
	})
}
