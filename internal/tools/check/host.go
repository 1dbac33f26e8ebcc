package check

import (
	"bytes"
	"time"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
)

// meetHost checks a new block's storage on the host, and starts to watch it.
func (c *Checker) meetHost(b *block) {
	sight := c.sight()
	if sight >= SeesHost {
		c.checkStorage(b, b.host, b.mappedBy)
	}
	if !b.isReadable() || b.isPrivate && sight < SeesHost { // only the results that it lacks are of interest in private storage
		return
	}
	if b.mirror = c.newMirror(b.data.size()); sight >= SeesHost && !b.isPrivate && (b.isPaged || b.isDeclared) {
		c.startWatch(b)
		b.hostSide = b.watch.HostSide(b.host)
	}
}

// checkStorage holds a section against the block or the variable in which it starts.
func (c *Checker) checkStorage(b *block, section Span, at place) *findings.Finding {
	switch owner, storage := c.Watcher.StorageAt(section.Begin, true); {
	case owner == Freed:
		return c.find(lead{kind: findings.HostFreed, at: at, of: b}, "the host has freed this storage already, as it may before a deferred directive runs")
	case owner == Allocated && section.End > storage.End:
		return c.find(lead{kind: findings.Overrun, at: at, of: b, repair: shorterSection},
			"the section reaches %d bytes past the host's block, which has %d", section.End-storage.End, storage.size())
	case owner == Static:
		if left := event.BytesLeft(uintptr(section.Begin)); left > 0 && section.size() > left {
			return c.find(lead{kind: findings.Overrun, at: at, of: b, repair: shorterSection}, "the section reaches %d bytes past the end of the host's variable", section.size()-left)
		}
	}
	return nil
}

const shorterSection = "map a shorter section, or allocate more: a section is [first:length], in elements"

// isWatchedOnHost reports whether the host's side is there, and its closed pages tell of what happens to it.
func (b *block) isWatchedOnHost() bool { return b.hostSide != nil && !b.hostSide.IsLost() }

// fillMirror completes the copies of a block that was not uploaded whole, or gives them up.
func (c *Checker) fillMirror(b *block) {
	if b.mirror == nil || !b.mirror.isBlank {
		return
	}
	defer c.hold(b.host)()
	if b.mirror.isBlank = false; readHost(b, b.host, b.mirror.OnHost) {
		copy(b.mirror.OnDevice, b.bytes())
	} else {
		c.endWatch(b)
		c.skip(skippedHostless)
	}
}

// A block up to this size is always compared.
const smallBlock = 64 << 10

func (c *Checker) mayCompare(b *block) bool {
	var faults Faults
	if c.Watcher != nil {
		faults = c.Watcher.Faults()
	}
	return b.data.size() <= smallBlock || c.budget.mayCompare(faults)
}

func (c *Checker) timeComparing() func() {
	began := time.Now()
	return func() { c.budget.comparing += time.Since(began) }
}

// noteHostChanges looks at what the host may have changed around a part: all but the pages that have stayed closed.
func (c *Checker) noteHostChanges(b *block, part Span) {
	m := b.mirror
	if b.ranUncompared { // that kernel may have written after the host
		defer func() {
			if b.ranUncompared = part != b.host; m.mayBeStale {
				m.forgetStale()
				c.skip(skippedUnordered)
			}
		}()
	}
	if !b.isWatchedOnHost() {
		host := c.spares.take(b.host.size())
		defer c.spares.give(host)
		defer c.hold(b.host)()
		if readHost(b, b.host, host) {
			m.noteHostChanges(0, host, b.bytes(), b.isDeclared)
		}
		return
	}
	pages := b.hostSide.Pages()
	b.host.runsAround(part, func(page int) bool { return !pages[page].IsClosed || pages[page].WasTouched }, func(run Span) {
		defer c.hold(run)()
		offset, wasTouched := int(run.Begin-b.host.Begin), false
		for page := b.host.pageIndex(run.Begin); page <= b.host.pageIndex(run.End-1); page++ {
			wasTouched, pages[page].WasTouched = wasTouched || pages[page].WasTouched, false
		}
		if m.noteHostChanges(offset, run.bytes(), b.bytes(), b.isDeclared); wasTouched {
			m.dropEqualMarks(offset, offset+int(run.size()), b.bytes(), b.inherited != nil)
		}
	})
}

// What the host may do after a kernel, in the pages of one variable.
var hostAllowance = Allowance{Steps: 1 << 14, Touches: 1 << 12}

// guardResults closes the host's pages for which the device has something newer.
func (c *Checker) guardResults(b *block) {
	if !b.isWatchedOnHost() || b.followers > 0 {
		return
	}
	c.ignoreDevicePointers(b)
	c.allowHost(b, b.lastKernel)
	// A closed page needs no comparing. So now and then a large block closes whole, and the host opens what it uses.
	closesAll := b.data.size() > smallBlock && b.launches >= 8 && b.launches&(b.launches-1) == 0 || !c.mayCompare(b)
	pages, device := b.hostSide.Pages(), b.bytes()
	b.host.runs(func(page int) bool {
		begin, end := b.host.page(page).Begin-b.host.Begin, b.host.page(page).End-b.host.Begin
		return !pages[page].IsClosed && (closesAll || !bytes.Equal(device[begin:end], b.mirror.OnDevice[begin:end]))
	}, func(run Span) { c.closeHost(b, run) })
}

// isDevicePointer reports whether the device has a pointer to one of its blocks around an offset. A program that
// attaches its pointers by hand leaves such words, and the host rightly keeps its own.
func (c *Checker) isDevicePointer(b *block, offset uint64) bool {
	offset -= min((b.data.Begin+offset)%cellSize, offset)
	word := cellAt(b.bytes(), int(offset))
	return looksLikeAddress(word) && c.blockAt(word) != nil
}

func (c *Checker) ignoreDevicePointers(b *block) {
	if b.data.size() > pageSize || b.data.Begin%cellSize != 0 {
		return // a larger block's are found when the host reads one
	}
	b.mirror.newerCells(0, len(b.bytes()), b.bytes(), func(cell int, _ byte) bool {
		if c.isDevicePointer(b, uint64(cell)) {
			copy(b.mirror.OnDevice[cell:], b.bytes()[cell:min(cell+cellSize, len(b.bytes()))])
		}
		return true
	})
}

// allowHost comes before any page closes, as another thread may be using that.
func (c *Checker) allowHost(b *block, at place) {
	allowance := c.allow(c.shareFor(situation{at: at, variable: b.name, what: onHost}), hostAllowance)
	allowance.Touches = c.allow(forNews, hostAllowance).Touches // most mistakes show in a page's first access
	b.hostSide.Allow(allowance)
}

func (c *Checker) closeHost(b *block, run Span) {
	if begin, end := run.Begin-b.host.Begin, run.End-b.host.Begin; !b.hostSide.Close(run) && !bytes.Equal(b.mirror.OnDevice[begin:end], b.bytes()[begin:end]) {
		copy(b.mirror.OnDevice[begin:end], b.bytes()[begin:end])
		c.skip(skippedPages)
	}
}

// othersOver returns the watched blocks, of any device or of none any more, that have host memory in a span.
func (c *Checker) othersOver(b *block, host Span) (others []*block) {
	if c.sight() < SeesHost {
		return nil
	}
	for _, id := range c.Watcher.WatchesOver(host, c.scratch[:]) {
		if other := c.watched[id]; other != b && !other.mirror.isBlank && other.followers == 0 {
			others = append(others, other)
		}
	}
	return others
}

// noteFreed waits with its finding, as a mapping that is never used or ended again is a leak above all.
func (b *block) noteFreed(access *event.Stack) {
	b.freedOnHost = &lead{kind: findings.HostFreed, of: b, access: access, group: b.mappedBy}
}

// confirmFreed makes the finding that noteFreed has put off, if there is one.
func (c *Checker) confirmFreed(b *block, user *event.Site) *findings.Finding {
	d := b.freedOnHost
	if b.freedOnHost = nil; d == nil {
		return nil
	}
	if user != nil {
		b.remember(user.Place(), "finds the mapping after the host has freed its storage")
	}
	return c.find(*d, "the host frees the storage while it is mapped on device %d", b.device)
}
