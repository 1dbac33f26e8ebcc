package check

import (
	"bytes"
	"slices"
	"time"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/mapping"
)

// A span is device memory.
type span struct{ begin, end devices.Addr }

func (s span) size() uint64  { return uint64(s.end - s.begin) }
func (s span) bytes() []byte { return raw.Bytes(s.begin, s.size()) }

// A block is one allocation on a device.
type block struct {
	extent span // with the guard pages
	usable span // the data and the guard zones
	data   span

	owner      *strictDriver
	name       string
	device     int
	entry      *mapping.Entry // if a map made it
	history    []step
	freedAt    *event.Place
	restsUntil time.Time

	isStrict, isPaged, isPrivate, isWatched, wasUploaded bool
	swallowed                                            *event.Place // the last map(from) that copied nothing
	askedBack                                            bool

	// For a strict block of a map: each side's bytes after they were last copied.
	// For bytes that never were, both hold the poison.
	onDevice, onHost []byte
}

type step struct {
	at   event.Place
	what string
}

// maxHistory is the first step and the latest others.
const maxHistory = 7

func (b *block) remember(site *event.Site, what string) {
	s := step{site.Place(), what}
	if i := slices.Index(b.history, s); i > 0 {
		b.history = slices.Delete(b.history, i, i+1)
	} else if len(b.history) == maxHistory {
		b.history = slices.Delete(b.history, 1, 2)
	}
	b.history = append(b.history, s)
}

// blockAfter returns the first block whose extent ends above an address, or nil.
func (c *Checker) blockAfter(address devices.Addr) (found *block) {
	c.blocks.Ascend(address+1, func(_ devices.Addr, b *block) bool {
		found = b
		return false
	})
	return found
}

// blockAt returns the block in whose extent an address lies, or nil.
func (c *Checker) blockAt(address devices.Addr) *block {
	if b := c.blockAfter(address); b != nil && b.extent.begin <= address {
		return b
	}
	return nil
}

// insert adds a block in place of the freed ones whose addresses it has.
func (c *Checker) insert(b *block) {
	for old := c.blockAfter(b.extent.begin); old != nil && old.extent.begin < b.extent.end; old = c.blockAfter(b.extent.begin) {
		c.blocks.Delete(old.extent.end)
	}
	c.blocks.Set(b.extent.end, b)
}

// maxFreed bounds the freed blocks that are remembered, and whose addresses are not used again.
const maxFreed = 4096

func (c *Checker) retire(b *block, at event.Place) {
	b.freedAt, b.entry, b.onDevice, b.onHost = &at, nil, nil, nil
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

func (b *block) startCopies() {
	if b.isStrict && b.entry != nil {
		b.onDevice, b.onHost = bytes.Clone(b.data.bytes()), bytes.Clone(b.data.bytes())
	}
}

var transferSteps = map[event.Kind]string{
	event.Upload: "copied to the device", event.Download: "copied to the host", event.Copy: "copied on the device", event.Fill: "filled",
}

func (b *block) transferred(e *event.Event) {
	b.remember(e.Site, transferSteps[e.Kind])
	if b.wasUploaded = b.wasUploaded || e.Kind == event.Upload; e.Kind == event.Download {
		b.swallowed, b.askedBack = nil, false
	}
	if offset := uint64(e.Device - b.data.begin); b.onDevice != nil && e.Entry == b.entry {
		copy(b.onDevice[offset:], raw.Bytes(e.Device, e.Size))
		copy(b.onHost[offset:], e.Entry.Bytes(e.Host))
	}
}

// changedOnDevice returns the first byte that has changed since it was last copied. Attaching a pointer
// is no change. No construct may be using the entry.
func (b *block) changedOnDevice() (offset int, changed bool) {
	if b.onDevice == nil || bytes.Equal(b.onDevice, b.data.bytes()) {
		return 0, false
	}
	now := b.data.bytes()
	for word := range b.entry.Mask(b.entry.Range().Begin).Within(b.data.size()) {
		copy(b.onDevice[word.Offset:], now[word.Offset:min(word.Offset+8, uint64(len(now)))])
	}
	for i := range now {
		if now[i] != b.onDevice[i] {
			return i, true
		}
	}
	return 0, false
}

// checkGuards looks for writes beside the data, and repairs the guards.
func (c *Checker) checkGuards(b *block, at event.Place) {
	if !b.isStrict || b.freedAt != nil {
		return
	}
	before, after := span{b.usable.begin, b.data.begin}, span{b.data.end, b.usable.end}
	// The runtime clears the whole of a block of Go values that hold pointers.
	if origin := b.origin(); origin != nil && origin.Layout != nil {
		return
	}
	if first := firstUnpoisoned(before); first != 0 {
		c.find(findings.Underrun, at, b, "a kernel has written %d bytes before the start", b.data.begin-first)
		poison(before)
	}
	if first := firstUnpoisoned(after); first != 0 {
		c.find(findings.Overrun, at, b, "a kernel has written at byte %d, and there are %d", first-b.data.begin, b.data.size())
		poison(after)
	}
}

func (b *block) origin() *mapping.Origin {
	if b.entry == nil {
		return nil
	}
	return b.entry.Origin()
}
