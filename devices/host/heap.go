package host

import (
	"errors"
	"fmt"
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
	// maxIdleLarge bounds the large blocks that are kept for reuse. A fresh block
	// costs its page faults, which take longer than the copy into it.
	maxIdleLarge = 2 << 30
)

// A heap is one device's memory. Small blocks are carved from arenas and stay
// with their class; a large block is a mapping of its own.
type heap struct {
	free      [classCount]pool.Stack[[]devices.Addr]
	arena     atomic.Pointer[arena]
	idleLarge atomic.Int64
	mappings  probe.Registry[devices.Addr, uint64]
}

type arena struct {
	base devices.Addr
	used atomic.Uint64
}

func newHeap() *heap { return &heap{mappings: probe.NewRegistry[devices.Addr, uint64]("host pages")} }

func (h *heap) takeBatch(class int) ([]devices.Addr, error) {
	if batch := h.free[class].Pop(); batch != nil {
		return batch, nil
	}
	size, batch := spaceFor(pool.ClassSize(class)), make([]devices.Addr, batchLen(class))
	span, err := h.carve((size*uint64(len(batch)) + devices.MaxAlign - 1) &^ (devices.MaxAlign - 1))
	if err != nil {
		return nil, err
	}
	for i := range batch { // the last is taken first
		batch[i] = span + devices.Addr(size)*devices.Addr(len(batch)-1-i)
	}
	return batch, nil
}

func (h *heap) carve(size uint64) (devices.Addr, error) {
	for {
		current := h.arena.Load()
		if current != nil {
			if end := current.used.Add(size); end <= arenaSize {
				return current.base + devices.Addr(end-size), nil
			}
		}
		// The first arena has small pages, so a small program stays small.
		base, err := h.mapPages(arenaSize, current != nil)
		if err != nil {
			return 0, err
		}
		if !h.arena.CompareAndSwap(current, &arena{base: base}) {
			_ = h.unmap(base)
		}
	}
}

func (h *heap) allocLarge(class int) (devices.Addr, error) {
	if batch := h.free[class].Pop(); batch != nil {
		h.idleLarge.Add(-int64(pool.ClassSize(class)))
		return batch[0], nil
	}
	return h.mapPages(spaceFor(pool.ClassSize(class)), true)
}

func (h *heap) freeLarge(block devices.Addr, class int) {
	size := int64(pool.ClassSize(class))
	if size > maxIdleLarge {
		_ = h.unmap(block)
		return
	}
	h.trim(maxIdleLarge - size)
	h.idleLarge.Add(size)
	h.free[class].Push([]devices.Addr{block})
}

// trim returns idle large blocks to the system until at most limit bytes remain.
func (h *heap) trim(limit int64) (trimmed bool) {
	for class := classCount - 1; class >= cachedClasses && h.idleLarge.Load() > limit; {
		if batch := h.free[class].Pop(); batch == nil {
			class--
		} else {
			h.idleLarge.Add(-int64(pool.ClassSize(class)))
			_ = h.unmap(batch[0])
			trimmed = true
		}
	}
	return trimmed
}

func (h *heap) mapPages(size uint64, huge bool) (devices.Addr, error) {
	pages, err := unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		if h.trim(0) {
			return h.mapPages(size, huge)
		}
		return 0, fmt.Errorf("%w: the system refused %d bytes: %w", devices.ErrOutOfMemory, size, err)
	}
	base := devices.Addr(uintptr(pages))
	if huge {
		preferHugePages(raw.Bytes(base, size))
	}
	h.mappings.Store(base, size)
	return base, nil
}

func (h *heap) unmap(base devices.Addr) error {
	size, _ := h.mappings.Delete(base)
	return unix.MunmapPtr(unsafe.Pointer(raw.Pointer[byte](base)), uintptr(size))
}

func (h *heap) close() (err error) {
	h.mappings.Range(func(base devices.Addr, _ uint64) bool {
		err = errors.Join(err, h.unmap(base))
		return true
	})
	return err
}
