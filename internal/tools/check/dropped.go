package check

import (
	"math/bits"
	"slices"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
)

// droppedBlocks are those whose mapping has ended, and whose host side stays closed: it lacks their results, or has their poison.
type droppedBlocks struct {
	list  []*block // the oldest first
	bytes uint64
}

const maxDropped, maxDroppedBytes = 1024, 1 << 30

// firstResult returns the offset of a byte that is newer on the device, or -1.
func (c *Checker) firstResult(b *block) int {
	if b.mirror == nil || b.mirror.isBlank {
		return -1
	}
	if b.holdsGoPointers() { // a kernel's changes to those never come back
		for word := range b.entry.Mask(b.entry.Range().Begin).Within(b.data.size()) {
			copy(b.mirror.OnDevice[word.Offset:], b.bytes()[word.Offset:min(word.Offset+cellSize, b.data.size())])
		}
	}
	return c.firstResultIn(b, 0, len(b.bytes()))
}

func (c *Checker) firstResultIn(b *block, begin, end int) (offset int) {
	offset = -1
	b.mirror.newerCells(begin, end, b.bytes(), func(cell int, newer byte) bool {
		if !c.isDevicePointer(b, uint64(cell)) {
			offset = cell + bits.TrailingZeros8(newer)
		}
		return offset < 0
	})
	return offset
}

// dropResults notes what the host will never get of a block, and goes on watching for the read that makes that an error.
func (c *Checker) dropResults(b *block, at place, site *event.Site) {
	if b.isPrivate {
		return
	}
	defer c.timeComparing()()
	offset := -1
	if b.syncedBy != site {
		offset = c.firstResult(b)
	}
	c.noteLostWrite(b, at, offset)
	if !b.isWatchedOnHost() || offset < 0 && !b.hasUnfilledHost {
		return
	}
	if b.dropped = b.mirror.OnDevice; offset >= 0 {
		b.dropped = c.spares.take(b.data.size())
		copy(b.dropped, b.data.bytes())
		c.guardResults(b)
	}
	b.watch.Drop(b.dropped)
	c.keepDropped(b)
}

func (c *Checker) noteLostWrite(b *block, at place, offset int) {
	d := lead{kind: findings.LostWrite, isNote: true, at: at, of: b}
	switch {
	case offset < 0:
	case b.swallowed != nil && b.askedBack:
		d.isNote = b.isWatchedOnHost() // otherwise no read would be seen
		c.find(d, "what the device wrote, from byte %d, is thrown away, though %s asked for it", offset, c.lines.Of(b.swallowed.Place).Where())
	case b.swallowed != nil || b.wasUploaded:
		c.find(d, "what the device wrote, from byte %d, never reaches the host", offset)
	}
}

// isClosedAround reports whether a part of the host's side has any closed page.
func (b *block) isClosedAround(part Span) bool {
	return b.isWatchedOnHost() &&
		slices.ContainsFunc(b.hostSide.Pages()[b.host.pageIndex(part.Begin):b.host.pageIndex(part.End-1)+1], func(p PageState) bool { return p.IsClosed })
}

func (c *Checker) keepDropped(b *block) {
	d := &c.dropped
	d.list = slices.DeleteFunc(d.list, func(old *block) bool {
		isOver := b.host.contains(old.host) || !old.isClosedAround(old.host)
		if isOver {
			c.endDropped(old)
		}
		return isOver
	})
	d.list, d.bytes = append(d.list, b), d.bytes+b.data.size()
	for !c.Thorough && len(d.list) > 1 && (len(d.list) > maxDropped || d.bytes > maxDroppedBytes) {
		c.endDropped(d.list[0])
		d.list = slices.Delete(d.list, 0, 1)
		c.skip(skippedDropped)
	}
}

func (c *Checker) endDropped(b *block) {
	hasOwnCopy := &b.dropped[0] != &b.mirror.OnDevice[0]
	if c.endWatch(b); hasOwnCopy {
		c.spares.give(b.dropped)
	}
	c.dropped.bytes, b.dropped = c.dropped.bytes-b.data.size(), nil
}

// overwriteResults looks at an upload over bytes that are newer on the device. They live on as a dropped block.
func (c *Checker) overwriteResults(b *block, host Span, at place) {
	if !b.isClosedAround(host) || b.followers > 0 {
		return
	}
	defer c.timeComparing()()
	c.noteHostChanges(b, host)
	m, begin, end := b.mirror, host.Begin-b.host.Begin, host.End-b.host.Begin
	offset := c.firstResultIn(b, int(begin), int(end))
	if offset < 0 {
		return
	}
	c.find(lead{kind: findings.LostWrite, isNote: true, at: at, of: b, repair: fetchFirst}, "what the device wrote, from byte %d, is overwritten with the host's older values", offset)
	c.lastID++
	old := &block{
		id: c.lastID, name: b.name, device: b.device, mappedBy: b.mappedBy, history: slices.Clone(b.history), lastKernel: b.lastKernel, freedAt: &at,
		host: host, data: spanAt(b.data.Begin+begin, host.size()), mirror: c.newMirror(host.size()), dropped: c.spares.take(host.size()),
		overwritten: &overwriting{firstByte: begin, isReset: m.firstStale(int(begin), int(end)) < 0},
	}
	copy(old.dropped, b.bytes()[begin:])
	old.mirror.sync(0, m.OnDevice[begin:end], m.OnHost[begin:end])
	c.startWatch(old)
	old.watch.Drop(old.dropped)
	old.hostSide = old.watch.HostSide(host)
	c.guardResults(old)
	c.keepDropped(old)
}

// An overwriting is an upload that has dropped the results in part of a block.
type overwriting struct {
	firstByte uint64
	isReset   bool // the host had changed nothing, so kernels are meant to start again from its values
}

const fetchFirst = "fetch the results with target update from() first, or send only the section that the host has changed"

// findOldRead reports a use of host bytes that are newer on a device, or were so when it dropped them.
func (c *Checker) findOldRead(b *block, access *event.Stack, reader string, offset uint64) *findings.Finding {
	d := lead{kind: findings.HostRead, of: b, access: access, group: b.lastKernel}
	if b.freedAt == nil {
		return c.find(d, "%s byte %d, which is newer on device %d", reader, offset, b.device)
	}
	d.kind, d.at = findings.LostWrite, *b.freedAt
	if b.overwritten != nil {
		d.repair = fetchFirst
		return c.find(d, "what the device wrote is overwritten with the host's older values, and then %s byte %d", reader, b.overwritten.firstByte+offset)
	} else if b.askedBack {
		return c.find(d, "what the device wrote is thrown away, though %s asked for it, and then %s byte %d", c.lines.Of(b.swallowed.Place).Where(), reader, offset)
	}
	return c.find(d, "what the device wrote is thrown away, and then %s byte %d", reader, offset)
}
