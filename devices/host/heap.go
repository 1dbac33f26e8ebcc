package host

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/internal/pool"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/trace/probe"
)

const (
	arenaSize = 4 << 20
	// nearClasses span a doubling. A large block serves a request that is so much smaller.
	nearClasses = 4
)

// A heap is the memory of some devices, so that what one has freed serves the others. Small blocks are
// carved from arenas; a large block is a mapping of its own. idle.go decides what goes back to the system.
type heap struct {
	keeps int64 // the idle bytes, or followsUse

	shelves   [classCount]shelf
	arena     atomic.Pointer[arena]
	mappings  probe.Registry[devices.Addr, *mapping]
	mapped    atomic.Int64
	idleLarge atomic.Int64
	ceiling   int64 // of idleLarge
	willAge   atomic.Bool

	upkeep sync.Mutex // guards the rest. An allocation waits for it only when the system has refused one
	users  int
	peak   int64 // the most bytes that have been in use of late
	swept  int64 // the idle bytes of small blocks that the last sweep left
}

type mapping struct {
	base   devices.Addr
	size   uint64
	class  int           // of a large block; 0 for an arena
	carved atomic.Uint64 // of an arena
}

type arena = mapping

// A shelf holds the idle blocks of one class, in batches.
type shelf struct {
	batches pool.Stack[[]devices.Addr]
	count   atomic.Int64
	fewest  atomic.Int64 // roughly, since the heap last aged
}

func (s *shelf) put(batch []devices.Addr) {
	s.count.Add(int64(len(batch)))
	s.batches.Push(batch)
}

func (s *shelf) take() []devices.Addr {
	batch := s.batches.Pop()
	if batch != nil {
		if left := s.count.Add(-int64(len(batch))); left < s.fewest.Load() {
			s.fewest.Store(left)
		}
	}
	return batch
}

func newHeap(keeps int64) *heap {
	return &heap{keeps: keeps, mappings: probe.NewRegistry[devices.Addr, *mapping]("host pages")}
}

func (h *heap) open() {
	h.upkeep.Lock()
	defer h.upkeep.Unlock()
	if h.users++; h.users == 1 {
		h.ceiling = h.idleCeiling()
	}
}

// close releases all the memory once the last device has closed.
func (h *heap) close() (err error) {
	h.upkeep.Lock()
	defer h.upkeep.Unlock()
	if h.users--; h.users > 0 {
		return nil
	}
	h.mappings.Range(func(_ devices.Addr, m *mapping) bool {
		err = errors.Join(err, h.unmap(m))
		return true
	})
	for class := range h.shelves {
		for h.shelves[class].take() != nil {
			continue
		}
	}
	h.arena.Store(nil)
	h.idleLarge.Store(0)
	h.peak, h.swept = 0, 0
	return err
}

func (h *heap) takeBatch(class int) ([]devices.Addr, error) {
	if batch := h.shelves[class].take(); batch != nil {
		return batch, nil
	}
	size, batch := spaceOf(class), newBatch(class)
	span, err := h.carve((size*uint64(len(batch)) + page - 1) &^ (page - 1))
	if err != nil {
		return nil, err
	}
	for i := range batch { // the last is taken first
		batch[i] = span + devices.Addr(size)*devices.Addr(len(batch)-1-i)
	}
	return batch, nil
}

func (h *heap) putBatch(class int, batch []devices.Addr) {
	h.shelves[class].put(batch)
	h.ageLater()
}

func (h *heap) carve(size uint64) (devices.Addr, error) {
	for {
		current := h.arena.Load()
		if current != nil {
			if begin := current.carved.Load(); begin+size <= arenaSize {
				if current.carved.CompareAndSwap(begin, begin+size) {
					return current.base + devices.Addr(begin), nil
				}
				continue
			}
		}
		// The first arena has small pages, so a small program stays small.
		fresh := &arena{size: arenaSize}
		fresh.carved.Store(size)
		if err := h.mapPages(fresh, current != nil); err != nil {
			return 0, err
		}
		if h.arena.CompareAndSwap(current, fresh) {
			return fresh.base, nil
		}
		_ = h.unmap(fresh)
	}
}

func (h *heap) allocLarge(class int) (devices.Addr, error) {
	for larger := class; larger <= class+nearClasses && larger < classCount; larger++ {
		if block := h.takeLarge(larger); block != 0 {
			return block, nil
		}
	}
	// An array that has grown will not want its old block, and if it does, the new one serves.
	for smaller := class - 1; smaller >= max(class-nearClasses, cachedClasses) && !h.dropLarge(smaller); {
		smaller--
	}
	fresh := &mapping{size: spaceOf(class), class: class}
	err := h.mapPages(fresh, true)
	return fresh.base, err
}

func (h *heap) takeLarge(class int) devices.Addr {
	batch := h.shelves[class].take()
	if batch == nil {
		return 0
	}
	h.idleLarge.Add(-int64(spaceOf(class)))
	return batch[0]
}

func (h *heap) freeLarge(block devices.Addr) {
	m, _ := h.mappings.Load(block)
	if int64(m.size) > h.ceiling {
		_ = h.unmap(m)
		return
	}
	h.trim(h.ceiling - int64(m.size))
	h.idleLarge.Add(int64(m.size))
	h.putBatch(m.class, []devices.Addr{block})
}

func (h *heap) mapPages(m *mapping, huge bool) error {
	h.makeRoom(int64(m.size))
	pages, err := mapAnonymous(m.size)
	if err != nil {
		h.releaseIdle()
		pages, err = mapAnonymous(m.size)
	}
	if err != nil {
		if limit, name := memoryLimit(); name != "" {
			err = fmt.Errorf("%w; %s is %d", err, name, limit>>10)
		}
		return fmt.Errorf("%w: the system refused %d bytes: %w", devices.ErrOutOfMemory, m.size, err)
	}
	m.base = devices.Addr(uintptr(pages))
	if huge {
		preferHugePages(raw.Bytes(m.base, m.size))
	}
	h.mapped.Add(int64(m.size))
	h.mappings.Store(m.base, m)
	return nil
}

func mapAnonymous(size uint64) (unsafe.Pointer, error) {
	return unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

func (h *heap) unmap(m *mapping) error {
	h.mappings.Delete(m.base)
	h.mapped.Add(-int64(m.size))
	return unix.MunmapPtr(unsafe.Pointer(raw.Pointer[byte](m.base)), uintptr(m.size))
}
