package host

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// A fresh block costs its page faults, which take longer than the copy into it. So freed memory is kept, within three bounds:
//
//   - The heap grows only to twice the most that has been in use of late. Beyond that, idle memory goes first.
//   - What no allocation has wanted for a whole period goes, but for as much as is in use.
//   - The idle large blocks never exceed a ceiling.
//
// A number of bytes in heap.keeps takes the place of all three.
const (
	followsUse   = -1
	alwaysKept   = 32 << 20
	usualCeiling = 2 << 30
	agingPeriod  = time.Second
)

// idleCeiling is lower under a limit, as idle blocks take from what the program can allocate.
func (h *heap) idleCeiling() int64 {
	if h.keeps != followsUse {
		return h.keeps
	}
	limit, _ := memoryLimit()
	return min(usualCeiling, limit/16)
}

// memoryLimit returns the lowest of the process's limits on its mappings.
func memoryLimit() (bytes int64, name string) {
	bytes = math.MaxInt64
	for resource, command := range map[int]string{unix.RLIMIT_AS: "ulimit -v", unix.RLIMIT_DATA: "ulimit -d"} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil && limit.Cur < uint64(bytes) {
			bytes, name = int64(limit.Cur), command
		}
	}
	return bytes, name
}

// allowance returns the idle bytes that may stay, given those that use would justify.
func (h *heap) allowance(justified int64) int64 {
	if h.keeps != followsUse {
		return h.keeps
	}
	return max(alwaysKept, justified)
}

func (h *heap) idleSmall() (bytes int64) {
	for class := range cachedClasses {
		bytes += h.shelves[class].count.Load() * int64(spaceOf(class))
	}
	return bytes
}

// makeRoom precedes each new mapping.
func (h *heap) makeRoom(size int64) {
	if !h.upkeep.TryLock() {
		return
	}
	defer h.upkeep.Unlock()
	small := h.idleSmall()
	inUse := h.mapped.Load() - h.idleLarge.Load() - small + size
	h.peak, h.swept = max(h.peak, inUse), min(h.swept, small)
	allowed := h.allowance(2*h.peak - inUse)
	// A sweep visits every idle block, so it waits until many of them are new.
	unswept := small - h.swept
	if unswept+h.idleLarge.Load() > allowed && unswept > max(allowed, h.swept)/2 {
		h.sweep()
		unswept = 0
	}
	h.trim(max(0, allowed-unswept))
}

// ageLater follows the freeing of a block. No timer runs while there is nothing to give back.
func (h *heap) ageLater() {
	if !h.willAge.Load() && h.mapped.Load() > h.allowance(0) && !h.willAge.Swap(true) {
		time.AfterFunc(agingPeriod, h.age)
	}
}

func (h *heap) age() {
	h.upkeep.Lock()
	defer h.upkeep.Unlock()
	h.willAge.Store(false)
	h.swept = min(h.swept, h.idleSmall())
	var unwantedSmall, unwantedLarge int64
	for class := range h.shelves {
		if bytes := h.shelves[class].fewest.Load() * int64(spaceOf(class)); class < cachedClasses {
			unwantedSmall += bytes
		} else {
			unwantedLarge += bytes
		}
	}
	h.peak = h.mapped.Load() - unwantedSmall - unwantedLarge
	unswept := max(0, unwantedSmall-h.swept)
	excess := unswept + unwantedLarge - h.allowance(h.peak)
	for class := classCount - 1; class >= cachedClasses; class-- {
		for left := h.shelves[class].fewest.Load(); left > 0 && excess > 0 && h.dropLarge(class); left-- {
			excess -= int64(spaceOf(class))
		}
	}
	if excess > 0 && unswept > 0 {
		h.sweep()
	}
	for class := range h.shelves {
		h.shelves[class].fewest.Store(h.shelves[class].count.Load())
	}
	small, large := h.idleSmall(), h.idleLarge.Load()
	if small-h.swept+large > h.allowance(h.mapped.Load()-small-large) {
		h.ageLater()
	}
}

// trim returns idle large blocks to the system until at most limit bytes remain.
func (h *heap) trim(limit int64) {
	for class := classCount - 1; class >= cachedClasses && h.idleLarge.Load() > limit; {
		if !h.dropLarge(class) {
			class--
		}
	}
}

// dropLarge reports whether the class had an idle block to return to the system.
func (h *heap) dropLarge(class int) bool {
	block := h.takeLarge(class)
	if block != 0 {
		m, _ := h.mappings.Load(block)
		_ = h.unmap(m)
	}
	return block != 0
}

func (h *heap) releaseIdle() {
	h.upkeep.Lock()
	defer h.upkeep.Unlock()
	h.trim(0)
	h.sweep()
}
