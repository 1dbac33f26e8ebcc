package gpumem

import (
	"slices"

	"github.com/ferry/ferry/devices"
)

// A Mover makes a queue's merged copies, in the order of its other work.
type Mover interface {
	// Stage returns host memory that lasts until the next Deliver.
	Stage(size int) ([]byte, error)
	Send(dst devices.Addr, staged []byte) error
	Fetch(staged []byte, src devices.Addr) error
}

// A Batch is one queue's part of a Pool, for the work from one Record to the next.
type Batch struct {
	pool     *Pool
	mover    Mover
	held     []*slab // the last is the one to allocate from
	transfer heldBack
}

// Init prepares a batch, which must not be copied afterwards.
func (b *Batch) Init(pool *Pool, mover Mover) { b.pool, b.mover = pool, mover }

// Alloc is that of devices.Queue.
func (b *Batch) Alloc(size uint64) (devices.Addr, error) {
	if size > b.pool.maxSlabbed {
		return b.pool.allocLarge(size)
	}
	if len(b.held) > 0 {
		if block, fits := b.held[len(b.held)-1].carve(size); fits {
			return block, nil
		}
	}
	slab, block, err := b.pool.takeSlab(b, size)
	if err == nil {
		b.held = append(b.held, slab)
	}
	return block, err
}

// Free is that of devices.Queue.
func (b *Batch) Free(block devices.Addr, size uint64) {
	if size > b.pool.maxSlabbed {
		b.pool.freeLarge(block, size)
	} else {
		b.pool.freeSmall(b.slabOf(block, size), block, size)
	}
}

// slabOf is the pool's, but quicker for the slab that most new blocks are in.
func (b *Batch) slabOf(at devices.Addr, size uint64) *slab {
	if n := len(b.held); n > 0 && size <= slabSize && uint64(at-b.held[n-1].base) <= slabSize-max(size, 1) {
		return b.held[n-1]
	}
	return b.pool.slabOf(at, size)
}

// BeforeDeviceWork issues what has been held back, for work that may touch any block.
func (b *Batch) BeforeDeviceWork() error {
	err := b.Flush()
	for _, slab := range b.held {
		slab.fresh = 0
	}
	return err
}

// End is for a batch whose work has ended, and begins the next.
func (b *Batch) End() {
	if len(b.held) == 1 {
		b.held[0].fresh = 0
		return
	}
	// A merged upload may cover free granules, so a slab changes hands only now.
	for i, slab := range b.held {
		if slab.fresh = 0; i < len(b.held)-1 {
			b.pool.letGo(slab)
		}
	}
	b.held = slices.Delete(b.held, 0, max(len(b.held)-1, 0))
}

// Leave follows the last End of a queue.
func (b *Batch) Leave() {
	for _, slab := range b.held {
		b.pool.letGo(slab)
	}
	b.held = nil
}
