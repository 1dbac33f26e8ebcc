package gpumem

import (
	"math/bits"
	"sync/atomic"

	"github.com/ferry/ferry/devices"
)

const (
	granule      = 256
	slabSize     = 64 * granule
	slabsPerPage = page / slabSize
	maxSmall     = slabSize / 4
	// A slab that is half free may still have no run that is long enough.
	maxMisfits = 4
)

// A slab holds small blocks. One queue at a time allocates from it, so the blocks
// of a construct lie side by side and one copy fills them all. Any queue frees.
type slab struct {
	base, page devices.Addr
	used       atomic.Uint64         // a bit for each granule
	holder     atomic.Pointer[Batch] // its queue, listed while it is on the roomy stack, or nil

	// These belong to the holder.
	fresh  uint64 // granules that were allocated in this batch and hold nothing yet
	dirty  uint64 // granules of the mirror that have been written
	mirror []byte // in the staging buffer
}

var listed = new(Batch)

// granules returns the bits of the granules that some bytes of s touch.
func (s *slab) granules(at devices.Addr, size uint64) uint64 {
	offset := uint64(at - s.base)
	first, last := offset/granule, (offset+max(size, 1)-1)/granule
	return ^uint64(0) >> (63 - last + first) << first
}

// carve takes the first fit above the highest used granule, or else the first fit of all.
func (s *slab) carve(size uint64) (devices.Addr, bool) {
	used, run := s.used.Load(), s.granules(s.base, size)
	step := max(1<<bits.TrailingZeros64(size|devices.MaxAlign)/granule, 1)
	for _, from := range [2]int{(bits.Len64(used) + step - 1) &^ (step - 1), 0} {
		for at := from; at+bits.Len64(run) <= 64; at += step {
			if used&(run<<at) == 0 {
				s.used.Or(run << at)
				s.fresh |= run << at
				return s.base + devices.Addr(at*granule), true
			}
		}
	}
	return 0, false
}

// slabOf returns the slab that holds all of some device bytes, or nil.
func (p *Pool) slabOf(at devices.Addr, size uint64) *slab {
	if uint64(at%slabSize)+size > slabSize {
		return nil
	}
	s, _ := p.slabs.Load(at &^ (slabSize - 1))
	return s
}

func (p *Pool) freeSmall(s *slab, block devices.Addr, size uint64) {
	s.used.And(^s.granules(block, size))
	p.offer(s)
}

// offer lists a slab that nobody holds, once half of it is free. Both the last
// holder and each free call it after their change, so one of them sees both changes.
func (p *Pool) offer(s *slab) {
	if bits.OnesCount64(s.used.Load()) <= 32 && s.holder.Load() == nil && s.holder.CompareAndSwap(nil, listed) {
		p.roomy.Push(s)
	}
}

func (p *Pool) letGo(s *slab) {
	s.holder.Store(nil)
	p.offer(s)
}

// takeSlab gives a queue a slab, with a block carved from it.
func (p *Pool) takeSlab(holder *Batch, size uint64) (*slab, devices.Addr, error) {
	for range maxMisfits {
		s := p.roomy.Pop()
		if s == nil {
			break
		}
		if block, fits := s.carve(size); fits {
			s.holder.Store(holder)
			return s, block, nil
		}
		defer p.roomy.Push(s)
	}
	base, err := p.take(page, slabSize)
	if err != nil {
		return nil, 0, err
	}
	var s *slab
	for i := devices.Addr(slabsPerPage); i > 0; i-- {
		s = &slab{base: base + (i-1)*slabSize, page: base}
		if p.slabs.Store(s.base, s); i > 1 {
			p.offer(s)
		}
	}
	s.holder.Store(holder)
	block, _ := s.carve(size)
	return s, block, nil
}

// trimSlabs gives back the pages whose slabs are all empty and listed.
func (p *Pool) trimSlabs() {
	empty := map[devices.Addr][]*slab{}
	for s := p.roomy.Pop(); s != nil; s = p.roomy.Pop() {
		if s.used.Load() == 0 {
			empty[s.page] = append(empty[s.page], s)
		} else {
			defer p.roomy.Push(s)
		}
	}
	for base, slabs := range empty {
		for _, s := range slabs {
			if len(slabs) == slabsPerPage {
				p.slabs.Delete(s.base)
			} else {
				p.roomy.Push(s)
			}
		}
		if len(slabs) == slabsPerPage {
			_ = p.giveBack(base)
		}
	}
}
