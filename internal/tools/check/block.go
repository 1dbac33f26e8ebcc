package check

import (
	"slices"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/mapping"
)

// A block is one allocation on a device, or a declare target variable.
type block struct {
	extent Span // with the guard pages
	usable Span // the data and the guard zones
	data   Span
	host   Span // empty for a block of omp_target_alloc

	id       uint64 // rises with each block
	owner    *strictDriver
	name     string
	device   int
	entry    *mapping.Entry // if a map made it
	mappedBy place
	madeBy   *event.Site
	history  []step
	freedAt  *place
	opened   []Span  // after a fault there
	counts   []count // of references

	isStrict, isPaged, isPrivate, isDeclared bool
	wasUploaded, wasUploadedWhole            bool
	swallowed                                *place // the last map(from) that copied nothing
	askedBack                                bool

	// The rest is for blocks of host devices.
	mirror        *mirror
	syncedBy      *event.Site // that has copied the whole, until it ends
	mayBeEmpty    []bool      // for each page of the data: it may hold poison
	pointers      []uint64    // the offsets of the words that may be pointers
	attached      map[uint64]struct{}
	isUnused      bool // it has the bytes of its last upload, as no kernel has reached it since
	ranUncompared bool // a kernel has started without a look at the host's changes
	launches      int
	lastKernel    place
	visit         uint64 // the launch that has last reached it

	watch                Watch
	hostSide, deviceSide Side
	followers            int // kernels that are running with its pages closed
	hasUnfilledHost      bool
	copiedUnfilled       place        // the last directive that gave the host poison
	dropped              []byte       // what it held at its end, if the host has yet to get that
	overwritten          *overwriting // if that is how it has ended

	freedOnHost  *lead             // until it is clear whether the mapping is still in use
	inherited    *block            // whose results the host lacked when this was uploaded
	unfilledFrom *block            // whose poison the host had when this was uploaded
	poisonedBy   *findings.Finding // a kernel's read of unfilled bytes, which it may have copied here
}

// bytes returns the device's side.
func (b *block) bytes() []byte {
	if b.dropped != nil {
		return b.dropped
	}
	return b.data.bytes()
}

// hostBytes returns part of the host's side. Go memory can be reached only through its entry.
func (b *block) hostBytes(part Span) []byte {
	if b.entry == nil {
		return part.bytes()
	}
	return b.entry.Bytes(mapping.Range{Begin: mapping.HostAddr(part.Begin), End: mapping.HostAddr(part.End)})
}

// isReadable reports whether the device's side is this process's memory.
func (b *block) isReadable() bool { return (b.isStrict || b.isDeclared) && b.freedAt == nil }

// A place is a directive or a routine, with the calls that led to it.
type place struct {
	event.Place
	stack *event.Stack
}

func placeOf(site *event.Site) place { return place{site.Place(), site.Stack} }

type step struct {
	at   event.Place
	what string
}

// maxHistory is the first step and the latest others.
const maxHistory = 7

func (b *block) remember(at event.Place, what string) {
	s := step{at, what}
	if i := slices.Index(b.history, s); i > 0 {
		b.history = slices.Delete(b.history, i, i+1)
	} else if len(b.history) == maxHistory {
		b.history = slices.Delete(b.history, 1, 2)
	}
	b.history = append(b.history, s)
}

// blockAfter returns the first block whose extent ends above an address, or nil.
func (c *Checker) blockAfter(address uint64) (found *block) {
	c.blocks.Ascend(address+1, func(_ uint64, b *block) bool {
		found = b
		return false
	})
	return found
}

// blockAt returns the block in whose extent an address lies, or nil.
func (c *Checker) blockAt(address uint64) *block {
	if b := c.blockAfter(address); b != nil && b.extent.Begin <= address {
		return b
	}
	return nil
}

func (c *Checker) blockOf(entry *mapping.Entry) *block {
	if entry == nil || entry.Storage() == mapping.Shared {
		return nil
	}
	return c.blockAt(uint64(entry.Translate(entry.Range().Begin)))
}

// insert adds a block in place of the freed ones whose addresses it has.
func (c *Checker) insert(b *block) {
	for old := c.blockAfter(b.extent.Begin); old != nil && old.extent.Begin < b.extent.End; old = c.blockAfter(b.extent.Begin) {
		c.blocks.Delete(old.extent.End)
	}
	c.lastID++
	b.id = c.lastID
	c.blocks.Set(b.extent.End, b)
}

// maxFreed bounds the freed blocks that are remembered, and whose addresses are not used again.
const maxFreed = 4096

func (c *Checker) retire(b *block, at place) {
	if b.dropped == nil {
		c.endWatch(b)
	}
	b.freedAt, b.entry, b.counts, b.mayBeEmpty, b.pointers, b.attached = &at, nil, nil, nil, nil, nil
	b.madeBy, b.syncedBy, b.unfilledFrom = nil, nil, nil
	if !b.isStrict { // a strict block is queued once its driver is through with it
		c.queueFreed(b)
	}
}

func (c *Checker) queueFreed(b *block) {
	if c.freed = append(c.freed, b); len(c.freed) > maxFreed {
		oldest := c.freed[0]
		c.freed[0], c.freed = nil, c.freed[1:]
		c.forget(oldest)
	}
}

func (c *Checker) startWatch(b *block) {
	copies := new(Copies)
	if b.mirror != nil {
		copies = &b.mirror.Copies
	}
	b.watch = c.Watcher.Watch(b.id, b.data, copies)
	c.watched[b.id] = b
}

// endWatch lets go of the watch and of the copies that it reads.
func (c *Checker) endWatch(b *block) {
	if b.watch != nil {
		b.watch.End()
		delete(c.watched, b.id)
	}
	if b.mirror != nil {
		c.spares.give(b.mirror.storage)
	}
	b.watch, b.hostSide, b.deviceSide, b.followers, b.mirror, b.inherited = nil, nil, nil, 0, nil, nil
}

// checkGuards looks for writes beside the data, and repairs the guards.
func (c *Checker) checkGuards(b *block, at place, wasSighted bool) {
	// The runtime clears the whole of a block of Go values that hold pointers.
	if !b.isStrict || b.freedAt != nil || b.followers > 0 || b.holdsGoPointers() {
		return
	}
	before, after := Span{b.usable.Begin, b.data.Begin}, Span{b.data.End, b.usable.End}
	if first := firstUnpoisoned(before); first != 0 {
		if poison(before); !wasSighted {
			c.find(lead{kind: findings.Underrun, at: at, of: b}, "a kernel has written %d bytes before the start", b.data.Begin-first)
		}
	}
	if first := firstUnpoisoned(after); first != 0 {
		if poison(after); !wasSighted {
			c.find(lead{kind: findings.Overrun, at: at, of: b}, "a kernel has written at byte %d, and there are %d", first-b.data.Begin, b.data.size())
		}
	}
}

func (b *block) holdsGoPointers() bool {
	return b.entry != nil && b.entry.Origin() != nil && b.entry.Origin().Layout != nil
}
