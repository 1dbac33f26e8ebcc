package check

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
)

var transferSteps = map[event.Kind]string{
	event.Upload: "copied to the device", event.Download: "copied to the host", event.Copy: "copied on the device", event.Fill: "filled",
}

func (c *Checker) transfer(e *event.Event) (after func()) {
	host, device := hostSpan(e.Host), spanAt(e.Device, e.Size)
	b := c.blockAt(device.Begin)
	if e.Site.Action == event.Routine {
		c.checkRoutine(e, b)
	}
	if b != nil {
		c.confirmFreed(b, e.Site)
	}
	isLive := b != nil && e.Size > 0 && b.freedAt == nil && b.data.contains(device)
	if isLive && (e.Site.Action == event.Routine || device != b.data) {
		c.fillMirror(b)
	}
	if isLive && e.Kind == event.Upload && e.Entry == b.entry && b.host.contains(host) {
		c.overwriteResults(b, host, placeOf(e.Site))
	}
	releaseHost, releaseDevice := c.hold(host), c.hold(device)
	c.copying = append(c.copying, e)
	return func() {
		defer releaseHost()
		defer releaseDevice()
		c.copying = slices.DeleteFunc(c.copying, func(other *event.Event) bool { return other == e })
		if e.Err == nil && isLive && b.freedAt == nil {
			defer c.timeComparing()()
			c.transferred(e, b)
		}
	}
}

func (c *Checker) transferred(e *event.Event, b *block) {
	host, device := hostSpan(e.Host), spanAt(e.Device, e.Size)
	b.remember(e.Site.Place(), transferSteps[e.Kind])
	if e.Kind == event.Upload && device == b.data {
		b.wasUploadedWhole, b.isUnused = true, e.Entry != nil
	} else if e.Kind != event.Download {
		b.isUnused = false
	}
	if b.wasUploaded = b.wasUploaded || e.Kind == event.Upload; e.Kind == event.Download {
		b.swallowed, b.askedBack = nil, false
	}
	if !b.isReadable() {
		return
	}
	// A routine may copy between the two sides of a mapping too.
	isMaps := b.mirror != nil && host.size() > 0 && host.Begin-b.host.Begin == device.Begin-b.data.Begin
	if e.Kind == event.Download {
		c.supersedeOthers(b, host)
		c.noteKernelsPointers(b, host, isMaps)
	} else {
		c.findPointers(b, device)
		for page := b.data.pageIndex(device.Begin); b.mayBeEmpty != nil && page <= b.data.pageIndex(device.End-1); page++ {
			b.mayBeEmpty[page] = true
		}
	}
	if isMaps {
		c.sync(b, device, e.Site)
	} else if b.mirror != nil && e.Kind != event.Download {
		b.mirror.noteDeviceChanges(b.bytes())
		c.guardResults(b)
	}
	if e.Kind == event.Upload {
		c.inheritOldBytes(b, host, isMaps, e.Site)
	} else if isMaps {
		c.guardUnfilled(b, host, placeOf(e.Site))
	}
}

// sync notes that both sides of a part are current. Precondition: both are held.
func (c *Checker) sync(b *block, device Span, site *event.Site) {
	host := spanAt(b.host.Begin+device.Begin-b.data.Begin, device.size())
	if b.mirror.sync(int(device.Begin-b.data.Begin), device.bytes(), b.hostBytes(host)); device == b.data {
		b.syncedBy, b.inherited = site, nil
	}
	if b.isWatchedOnHost() && !b.hasUnfilledHost {
		b.host.runsAround(host, func(page int) bool { return host.contains(b.host.page(page)) }, b.hostSide.Open)
	}
}

const maxFromDevices = 1 << 12

// supersedeOthers notes that the host's bytes are now this block's, whatever another has or had.
func (c *Checker) supersedeOthers(b *block, host Span) {
	if b.isUnused { // so it only gives back what the host had
		return
	}
	for _, other := range c.othersOver(b, host) {
		part := host.within(other.host)
		begin, end := part.Begin-other.host.Begin, part.End-other.host.Begin
		copy(other.mirror.OnDevice[begin:end], other.bytes()[begin:end])
	}
}

// noteKernelsPointers remembers the pointers that a small download has brought, so that none is taken for the host's.
func (c *Checker) noteKernelsPointers(b *block, host Span, isMaps bool) {
	if c.Watcher == nil || host.size() > pageSize {
		return
	}
	for at := (host.Begin + 7) &^ 7; at+8 <= host.End; at += 8 {
		word := *raw.Pointer[uint64](at)
		isKernels := !isMaps || word != cellAt(b.mirror.OnHost, int(at-b.host.Begin))
		if isKernels && word >= lowestAddress && word < 1<<47 && len(c.fromDevices) < maxFromDevices {
			c.fromDevices[word] = struct{}{}
		}
	}
}

// inheritOldBytes follows an upload of host bytes that lack another block's results. Only a read makes that a mistake.
func (c *Checker) inheritOldBytes(b *block, host Span, isMaps bool, site *event.Site) {
	for _, other := range c.othersOver(b, host) {
		part, m := host.within(other.host), other.mirror
		if other.overwritten != nil && other.overwritten.isReset {
			continue
		} else if other.hasUnfilledHost && isMaps {
			b.unfilledFrom = other
		}
		m.newerCells(int(part.Begin-other.host.Begin), int(part.End-other.host.Begin), other.bytes(), func(cell int, newer byte) bool {
			first := bits.TrailingZeros8(newer)
			address, size := other.host.Begin+uint64(cell+first), uint64(bits.Len8(newer)-first)
			switch shift := (address - b.host.Begin) % cellSize; {
			case !bytes.Equal(raw.Bytes(address, size), m.OnHost[cell+first:][:size]): // the host has written it since
			case c.isDevicePointer(other, uint64(cell)):
			case !isMaps:
				c.findOldRead(other, site.Stack, site.Routine+" reads", uint64(cell+first))
				return false
			default:
				b.mirror.Stale[(address-b.host.Begin)/cellSize] |= newer >> first << shift
				b.mirror.mayBeStale, b.inherited = true, other
			}
			return true
		})
	}
}

func (c *Checker) attach(e *event.Event) {
	b := c.blockOf(e.Entry)
	if b == nil || !b.isReadable() {
		return
	}
	device := spanAt(e.Device, e.Size)
	if b.attached == nil {
		b.attached = map[uint64]struct{}{}
	}
	b.attached[device.Begin-b.data.Begin] = struct{}{}
	if c.fillMirror(b); b.mirror != nil && b.entry == e.Entry {
		defer c.hold(hostSpan(e.Host))()
		defer c.hold(device)()
		c.sync(b, device, nil)
	}
}

func (c *Checker) checkRoutine(e *event.Event, b *block) {
	at, host := placeOf(e.Site), hostSpan(e.Host)
	c.checkPointer(at, spanAt(e.Device, e.Size), e.Site.Device)
	switch other := c.blockAt(host.Begin); {
	case e.Kind == event.Copy:
		c.checkPointer(at, spanAt(e.Source, e.Size), e.SourceDevice)
	case e.Kind == event.Fill:
	case other != nil && other.isStrict:
		c.find(lead{kind: findings.WrongDevice, at: at, of: other}, "the block is on device %d, and is given as the host's", other.device)
	case b != nil && c.sight() >= SeesHost:
		c.checkStorage(b, host, at)
	}
}

func (c *Checker) checkPointer(at place, s Span, device int) {
	b := c.blockAt(s.Begin)
	if next := c.blockAfter(s.Begin); b == nil && next != nil && next.data.Begin < s.End {
		b = next // a GPU's block has no guard zone in which the copy could start
	}
	switch {
	case b == nil: // another library's memory
	case b.freedAt != nil:
		c.find(lead{kind: findings.UseAfterFree, at: at, of: b}, "the block has been freed")
	case b.device != device:
		c.find(lead{kind: findings.WrongDevice, at: at, of: b}, "the block is on device %d, and is given to device %d", b.device, device)
	case s.Begin < b.data.Begin:
		c.find(lead{kind: findings.Underrun, at: at, of: b}, "the call starts %d bytes before the block", b.data.Begin-s.Begin)
	case s.End > b.data.End:
		c.find(lead{kind: findings.Overrun, at: at, of: b}, "the call reaches %d bytes past the block's %d", s.End-b.data.End, b.data.size())
	}
}
