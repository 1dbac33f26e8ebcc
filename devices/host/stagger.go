package host

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/internal/pool"
)

// Arrays that all begin at the same place in their pages compete for one set of each cache, and a load from one
// waits for a store to another. That made a loop over 32 of them take three times as long as on LLVM. So a
// block of whole pages has one to spare, and an array may begin anywhere in its first.
const (
	minStaggered = 16 << 10 // from this class on, all are whole pages
	page         = devices.MaxAlign
	cacheLine    = 64
)

// spaceOf returns the bytes that a block of the class takes.
func spaceOf(class int) uint64 {
	size := pool.ClassSize(class)
	if size < minStaggered {
		return size
	}
	return size + page
}

// AllocStaggered is for queue.Lane. The golden ratio spreads evenly spaced blocks over the page.
func (c *cache) AllocStaggered(size, step uint64) (devices.Addr, error) {
	if size < minStaggered {
		if block, isAtHand := c.classes[pool.Class(size)].pop(); isAtHand {
			return block, nil
		}
	}
	block, err := c.Alloc(size)
	if size < minStaggered || err != nil {
		return block, err
	}
	const golden, pageBits = 0x9e3779b97f4a7c15, 12
	return block + devices.Addr(uint64(block/page)*golden>>(64-pageBits)&-max(step, cacheLine)), nil
}

func unstagger(block devices.Addr, size uint64) devices.Addr {
	if size < minStaggered {
		return block
	}
	return block &^ (page - 1)
}
