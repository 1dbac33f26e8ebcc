package check

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
)

// A run is a kernel that is running.
type run struct {
	number       uint64 // also the id of the watches of its pointees, with pointeeID
	at           place
	blocks       []*block
	followed     []*block
	hostPointers []hostPointer
	pointees     []Watch
	isStepped    bool
	traps        []trap

	leftBlocks []*block          // outside which it has been sighted
	mistake    *findings.Finding // its first
	readPoison *findings.Finding
}

const pointeeID = 1 << 63

func (c *Checker) launch(e *event.Event) (after func()) {
	c.coverage.Launches++
	r, sight := &run{number: c.coverage.Launches, at: placeOf(e.Site)}, SeesNothing
	isOnHost := platform.TraitsOf(e.Site.Info).OnHost
	if isOnHost {
		sight = c.sight()
		c.mentionSight(sight)
	}
	stopTiming := c.timeComparing()
	c.reach(e, r, sight)
	for _, b := range r.blocks {
		c.prepare(b, r, e.Site, sight)
	}
	c.watchPointees(r, e.Site.Entry)
	stopTiming()
	c.running = append(c.running, r)
	end := func() {}
	if sight > SeesNothing {
		end = c.beginDeviceCode(r)
	}
	return func() {
		end()
		c.running = slices.DeleteFunc(c.running, func(other *run) bool { return other == r })
		defer c.timeComparing()()
		if c.finish(r, e.Site); e.Err != nil && r.mistake != nil {
			c.failedBy[e.Site] = r.mistake
		}
	}
}

func (c *Checker) beginDeviceCode(r *run) (end func()) {
	isFollowed, began, faults := r.isStepped || len(r.pointees) > 0, time.Now(), c.Watcher.Faults()
	c.Watcher.BeginDeviceCode(isFollowed, len(r.pointees) > 0)
	return func() {
		if c.Watcher.EndDeviceCode(); isFollowed {
			const longestAlone = 100 * time.Millisecond
			alone := time.Since(began) - (c.Watcher.Faults().cost() - faults.cost())
			c.budget.following += min(max(alone, 0), longestAlone)
		}
	}
}

func (c *Checker) prepare(b *block, r *run, site *event.Site, sight Sight) {
	c.confirmFreed(b, site)
	b.remember(r.at.Place, "used by a kernel")
	if b.launches, b.lastKernel, b.isUnused = b.launches+1, r.at, false; !b.isReadable() {
		return
	}
	c.coverage.Bytes += b.data.size()
	if b.followers > 0 { // another kernel has its pages closed
		b.followers, r.followed, b.ranUncompared = b.followers+1, append(r.followed, b), true
		return
	}
	isCurrent := b.syncedBy == site || b.mirror == nil || b.mirror.isBlank
	switch c.fillMirror(b); {
	case isCurrent:
	case b.isWatchedOnHost() || c.mayCompare(b): // pages that the host does not use are closed, and cost nothing
		c.noteHostChanges(b, b.host)
	default:
		c.skip(skippedCompare)
		b.ranUncompared = true
	}
	b.syncedBy = nil
	if sight > SeesNothing && (b.isPaged || b.isDeclared) {
		c.follow(b, r)
		return
	} else if sight > SeesNothing {
		c.skip(skippedUnpaged)
	}
	if b.mirror.staleSignature() != 0 {
		c.find(lead{kind: findings.Stale, isNote: true, at: r.at, of: b},
			"the host has changed byte %d since it was last copied, and a kernel may read it", b.mirror.firstStale(0, len(b.bytes())))
	}
}

// What one kernel may do in the pages of one variable. One that is large and wholly unfilled is most likely being
// written, which tells little, and a mistake shows at once.
var (
	kernelAllowance  = Allowance{Steps: 1 << 15, Touches: 1 << 12, Writes: 16}
	fillingAllowance = Allowance{Steps: 1 << 8, Touches: 1 << 6}
)

// countUnfilled returns the pages that hold poison.
func (b *block) countUnfilled() (pages int) {
	for page, may := range b.mayBeEmpty {
		if b.mayBeEmpty[page] = may && bytes.Contains(b.data.page(page).bytes(), poisonWord[:]); b.mayBeEmpty[page] {
			pages++
		}
	}
	return pages
}

// follow closes the device's pages that hold stale or unfilled bytes, and at a directive's first launch the guard zones.
func (c *Checker) follow(b *block, r *run) {
	s := situation{at: r.at, variable: b.name, stale: b.mirror.staleSignature(), pages: b.countUnfilled()}
	hasSuspects, allowance := s.stale != 0 || s.pages > 0, kernelAllowance
	if b.launches == 1 && b.data.size() > smallBlock && s.pages == b.data.pages() {
		allowance = fillingAllowance
	}
	watchesGuards := b.data != b.usable && !b.holdsGoPointers() &&
		(c.Thorough || c.budget.isNew(situation{at: r.at, variable: b.name, what: guardZones}) && c.allow(forRepeats, allowance).Steps > 0)
	if !hasSuspects && !watchesGuards {
		return
	}
	from := forRepeats
	if hasSuspects {
		from = c.shareFor(s)
	}
	allowance = c.allow(from, allowance)
	if b.watch == nil {
		c.startWatch(b)
	}
	if allowance.Touches > 0 || s.stale != 0 {
		b.deviceSide = b.watch.DeviceSide(b.usable, b.isStrict, watchesGuards)
	}
	if b.deviceSide == nil {
		c.leaveUnfollowed(b, skippedLaunch)
		return
	}
	b.deviceSide.Allow(allowance)
	b.followers, r.followed, r.isStepped = 1, append(r.followed, b), r.isStepped || allowance.Steps > 0
	b.usable.runs(func(page int) bool {
		part := b.usable.page(page).within(b.data)
		if part.size() < b.usable.page(page).size() && watchesGuards {
			return true
		}
		return part.size() > 0 && (s.pages > 0 && b.mayBeEmpty[b.data.pageIndex(part.Begin)] ||
			s.stale != 0 && b.mirror.firstStale(int(part.Begin-b.data.Begin), int(part.End-b.data.Begin)) >= 0)
	}, func(run Span) {
		if !b.deviceSide.Close(run) {
			c.leaveUnfollowed(b, skippedPages)
		}
	})
}

// leaveUnfollowed drops a block's stale bytes, as the kernel may overwrite them unseen.
func (c *Checker) leaveUnfollowed(b *block, why string) {
	if c.skip(why); b.mirror != nil {
		b.mirror.forgetStale()
	}
}

func (c *Checker) stopFollowing(b *block) {
	if b.deviceSide != nil {
		b.deviceSide.Detach()
	}
	b.deviceSide, b.followers = nil, 0
}

// What ferry and the host's threads may do, while a kernel runs, in the pages of one pointee.
var pointeeAllowance = Allowance{Steps: 1 << 12, Touches: 1 << 8}

// watchPointees closes what the kernel's host pointers point into. Their values stay, so it may compare and copy them.
func (c *Checker) watchPointees(r *run, kernel uintptr) {
	if len(r.hostPointers) == 0 {
		return
	}
	slices.SortStableFunc(r.hostPointers, func(a, b hostPointer) int { return cmp.Compare(a.storage.Begin, b.storage.Begin) })
	allowance := c.allow(c.shareFor(situation{at: r.at, what: pointees, pages: len(r.hostPointers)}), pointeeAllowance)
	var last Span
	for _, p := range r.hostPointers {
		if last.contains(p.storage) {
			continue
		} else if last = p.storage; allowance.Touches == 0 || len(r.pointees) == maxPointees && !c.Thorough {
			c.skip(skippedPointers)
			return
		}
		watch, side := c.Watcher.WatchPointee(r.number|pointeeID, p.storage, kernel)
		if r.pointees = append(r.pointees, watch); side != nil {
			side.Allow(allowance)
		}
		if side == nil || !side.Close(p.storage) { // as for a constant
			c.skip(skippedPages)
		}
		c.budget.following += c.Watcher.Faults().each() * time.Duration(1+p.storage.pages()/64)
	}
}

func (c *Checker) finish(r *run, site *event.Site) {
	for _, watch := range r.pointees {
		watch.End()
	}
	for _, b := range r.followed {
		if b.followers--; b.followers <= 0 {
			c.stopFollowing(b)
		}
	}
	for _, b := range r.blocks {
		if b.poisonedBy = cmp.Or(b.poisonedBy, r.readPoison); !b.isReadable() || b.followers > 0 {
			continue
		}
		c.checkGuards(b, r.at, slices.Contains(r.leftBlocks, b))
		if b.untrap(r.traps); b.mirror == nil || b.mirror.isBlank {
			continue
		}
		// A block that this directive has made is about to be copied back or dropped.
		if b.mirror.noteDeviceChanges(b.bytes()); b.madeBy != site {
			c.guardResults(b)
		}
	}
}
