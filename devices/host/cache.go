package host

import (
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/internal/pool"
)

// The counts are of the classes of package pool.
const (
	maxBlock       = 1 << 46
	classCount     = 8 + 4*(46-7)
	maxCachedBlock = 128 << 10
	cachedClasses  = 8 + 4*(17-7)
)

// batchLen is how many blocks move between a cache and the heap at a time. Each
// thread keeps up to two batches of each class on each device, so they are small.
func batchLen(class int) int { return int(max(2, 4<<10/pool.ClassSize(class))) }

// newBatch fills whole cache lines, as a thread writes to it at each Free.
func newBatch(class int) []devices.Addr {
	n := batchLen(class)
	return make([]devices.Addr, (n+7)&^7)[:n:n]
}

// A cache holds one queue's free blocks, so most allocations touch nothing
// shared. The lists are outside the blocks, where no kernel can overrun them.
type cache struct {
	heap    *heap
	classes [cachedClasses]freeBlocks
}

// A spare batch stops traffic with the heap when the count hovers at a boundary.
type freeBlocks struct{ current, spare []devices.Addr }

func (f *freeBlocks) pop() (block devices.Addr, isAtHand bool) {
	if last := len(f.current) - 1; last >= 0 {
		block, f.current = f.current[last], f.current[:last]
	}
	return block, block != 0
}

func (c *cache) Alloc(size uint64) (devices.Addr, error) {
	if size > maxBlock {
		return 0, fmt.Errorf("%w: no block can have %d bytes", devices.ErrOutOfMemory, size)
	}
	class := pool.Class(size)
	if size > maxCachedBlock {
		return c.heap.allocLarge(class)
	}
	free := &c.classes[class]
	if len(free.current) == 0 {
		if free.current, free.spare = free.spare, free.current; len(free.current) == 0 {
			batch, err := c.heap.takeBatch(class)
			if err != nil {
				return 0, err
			}
			free.current = batch
		}
	}
	block, _ := free.pop()
	return block, nil
}

func (c *cache) Free(block devices.Addr, size uint64) {
	block, class := unstagger(block, size), pool.Class(size)
	if size > maxCachedBlock {
		c.heap.freeLarge(block)
		return
	}
	free := &c.classes[class]
	if len(free.current) == cap(free.current) {
		if len(free.spare) > 0 {
			c.heap.putBatch(class, free.spare)
			free.spare = nil
		}
		if free.current, free.spare = free.spare, free.current; free.current == nil {
			free.current = newBatch(class)[:0]
		}
	}
	free.current = append(free.current, block)
}

func (c *cache) flush() {
	for class := range c.classes {
		free := &c.classes[class]
		for _, batch := range [][]devices.Addr{free.current, free.spare} {
			if len(batch) > 0 {
				c.heap.putBatch(class, batch)
			}
		}
		free.current, free.spare = nil, nil
	}
}
