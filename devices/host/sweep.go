package host

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
)

// A tally says how much of an arena is idle.
type tally struct {
	*arena
	idle       [arenaSize / page]uint16 // bytes, of each page
	isUnmapped bool
}

// sweep gives the system the pages on which every small block is idle, and the arenas that have no other
// pages. It has the upkeep lock. The blocks are off their shelves meanwhile, so other threads carve new ones.
func (h *heap) sweep() {
	var taken [cachedClasses][][]devices.Addr
	for class := range taken {
		for batch := h.shelves[class].take(); batch != nil; batch = h.shelves[class].take() {
			taken[class] = append(taken[class], batch)
		}
	}
	tallies := h.newTallies()
	for class, batches := range taken {
		for _, batch := range batches {
			for _, block := range batch {
				tallies.of(block).add(block, spaceOf(class))
			}
		}
	}
	for _, t := range tallies {
		h.giveBack(t)
	}
	h.swept = 0
	for class, batches := range taken {
		for _, batch := range batches {
			if batch = slices.DeleteFunc(batch, func(block devices.Addr) bool { return tallies.of(block).isUnmapped }); len(batch) > 0 {
				h.swept += int64(len(batch)) * int64(spaceOf(class))
				h.shelves[class].put(batch)
			}
		}
	}
}

type tallies []*tally // by address

func (h *heap) newTallies() (all tallies) {
	h.mappings.Range(func(_ devices.Addr, m *mapping) bool {
		if m.class == 0 {
			all = append(all, &tally{arena: m})
		}
		return true
	})
	slices.SortFunc(all, func(a, b *tally) int { return cmp.Compare(a.base, b.base) })
	return all
}

func (all tallies) of(block devices.Addr) *tally {
	next, _ := slices.BinarySearchFunc(all, block+1, func(t *tally, address devices.Addr) int { return cmp.Compare(t.base, address) })
	return all[next-1]
}

func (t *tally) add(block devices.Addr, size uint64) {
	begin := uint64(block - t.base)
	end := begin + size
	if isLastOfBatch := begin%page != 0 && begin%page+2*size > page; isLastOfBatch {
		end = (end + page - 1) &^ (page - 1) // the rest of its page is in no block
	}
	for begin < end {
		next := min(end, begin&^(page-1)+page)
		t.idle[begin/page] += uint16(next - begin)
		begin = next
	}
}

func (h *heap) giveBack(t *tally) {
	for first := uint64(0); first < uint64(len(t.idle)); first++ {
		end := first
		for end < uint64(len(t.idle)) && t.idle[end] == page {
			end++
		}
		if end == first {
			continue
		}
		// Once it counts as full, nothing more is carved from it.
		if first == 0 && t.carved.CompareAndSwap(end*page, arenaSize) {
			t.isUnmapped = true
			_ = h.unmap(t.arena)
			return
		}
		_ = unix.Madvise(raw.Bytes(t.base+devices.Addr(first*page), (end-first)*page), unix.MADV_DONTNEED)
		first = end
	}
}
