package check

import (
	"cmp"
	"slices"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
)

// Sighted makes a finding of what the watcher has seen, if that is one.
func (c *Checker) Sighted(s *Sighting) {
	c.locked(func() {
		access := event.StackOf(s.Returns)
		switch b := c.watched[s.Watch]; {
		case s.Kind >= Crashes:
			c.explainSignal(s)
		case s.Kind == FollowsPointer:
			c.findFollowedPointer(s, access)
		case b == nil: // it has ended meanwhile
		case s.Kind == HostFrees:
			b.noteFreed(access)
		case s.Kind == HostReadsOld && c.isDevicePointer(b, s.Address-b.host.Begin):
			c.skip(skippedPointerTable)
		case s.Kind == HostReadsOld && c.isKnownToFollow(s.Address): // so it is that kernel which reads
		case s.Kind == HostReadsOld:
			c.findOldRead(b, access, "the host reads", s.Element-b.host.Begin)
		case s.Kind == HostReadsUnfilled:
			c.findUnfilledCopy(b, access, "the host", s.Address-b.host.Begin)
		default:
			c.findKernelsRead(s, b, access)
		}
	})
}

// runOf returns a kernel that can reach a block, or else any, or nil.
func (c *Checker) runOf(b *block) (found *run) {
	for _, r := range c.running {
		if found == nil || slices.Contains(r.blocks, b) {
			found = r
		}
	}
	return found
}

func (c *Checker) findKernelsRead(s *Sighting, b *block, access *event.Stack) {
	r := c.runOf(b)
	if r == nil {
		return
	}
	d, offset := lead{at: r.at, of: b, access: access, group: r.at}, s.Element-b.data.Begin
	isInherited := s.Kind == ReadsStale && b.inherited != nil && b.bytes()[s.Address-b.data.Begin] == b.mirror.OnHost[s.Address-b.data.Begin]
	var root *findings.Finding
	switch {
	case s.Kind == LeavesBlock:
		r.leftBlocks = append(r.leftBlocks, b)
		root = c.findOutside(b, r, s.Address, access)
	case s.Kind == ReadsUnfilled:
		root = c.findUnfilledRead(d, s.Address-b.data.Begin)
		r.readPoison = cmp.Or(r.readPoison, root)
	case isInherited:
		root = c.findOldRead(b.inherited, access, "a later kernel reads the host's", b.host.Begin+offset-b.inherited.host.Begin)
	default:
		d.kind = findings.Stale
		root = c.find(d, "the kernel reads byte %d, which the host has changed since it was last copied", offset)
	}
	r.mistake = cmp.Or(r.mistake, root)
}

func (c *Checker) findOutside(b *block, r *run, address uint64, access *event.Stack) (root *findings.Finding) {
	defer func() { r.readPoison, c.firstPoison = cmp.Or(r.readPoison, root), cmp.Or(c.firstPoison, root) }() // of the guard zone
	d := lead{kind: findings.Overrun, at: r.at, of: b, access: access, cause: r.mistake}
	if address < b.data.Begin {
		d.kind = findings.Underrun
		return c.find(d, "the kernel reaches %d bytes before the start", b.data.Begin-address)
	}
	return c.find(d, "the kernel reaches byte %d, and there are %d", address-b.data.Begin, b.data.size())
}

const mapThePointee = "map what it points at together with it, as in map(s, s.p[0:n]), which attaches the pointer"

func (c *Checker) findFollowedPointer(s *Sighting, access *event.Stack) {
	i := slices.IndexFunc(c.running, func(r *run) bool { return r.number|pointeeID == s.Watch })
	if i < 0 {
		return
	}
	r := c.running[i]
	p := r.pointerTo(s.Address)
	d := lead{kind: findings.Unmapped, at: r.at, of: p.holder, access: access, group: r.at}
	if p.holder.id == 0 {
		d.of.host = p.storage
		r.mistake = cmp.Or(r.mistake, c.findHostArgument(d))
		return
	}
	d.repair = mapThePointee
	r.mistake = cmp.Or(r.mistake, c.find(d, "the kernel follows the pointer at byte %d, which is still the host's", p.offset))
}

// isKnownToFollow reports whether a kernel is running that has a host pointer to an address, and has been seen to follow one.
func (c *Checker) isKnownToFollow(address uint64) bool {
	return slices.ContainsFunc(c.running, func(r *run) bool {
		return r.pointerTo(address).holder != nil && c.causes[mistake{family: findings.Unmapped, at: r.at}] != nil
	})
}

// findHostArgument reports each pointee once, however many kernels are given it.
func (c *Checker) findHostArgument(d lead) *findings.Finding {
	d.cause = c.followedStorage[d.of.host]
	root := c.find(d, "the kernel follows a pointer to host memory that is not mapped")
	if len(c.followedStorage) < maxAbsences && d.of.host.size() > 0 {
		c.followedStorage[d.of.host] = root
	}
	return root
}

// A handledFault has gone to a handler of the program's.
type handledFault struct {
	Sighting
	isExplained bool
}

// explainSignal explains a fault or an abort. A handler of the program's may cure a fault that is not at the checker's
// own pages, so that is reported only if the same thread then ends the process.
func (c *Checker) explainSignal(s *Sighting) {
	if s.IsFatal {
		for _, b := range c.blocks.Values() {
			c.confirmFreed(b, nil)
		}
	}
	if last := c.lastFault; s.IsFatal && last.Thread == s.Thread && (s.Kind >= Aborts || s.Address == last.Address) {
		if last.isExplained {
			return
		}
		last.IsFatal = true
		s = &last.Sighting
	}
	access := event.StackOf(s.Returns)
	isExplained := s.Kind < Aborts && (s.IsFatal && c.explainCopysFault(s.Address) || c.explainFault(s.Address, access))
	if isExplained && !s.IsFatal && c.letThrough(s.Address) {
		s.IsCured = true
	} else if !s.IsFatal {
		c.lastFault = handledFault{*s, isExplained}
	}
	r := c.runOf(nil)
	if isExplained || !s.IsFatal || r == nil {
		return
	}
	d := lead{kind: findings.Failure, at: r.at, of: new(block), access: access, cause: r.mistake}
	switch s.Kind {
	case OverflowsStack:
		d.repair = "keep large arrays and deep recursion out of the kernel, or raise OMP_STACKSIZE and ulimit -s"
		c.find(d, "the kernel overflows its stack")
	case Crashes:
		c.find(d, "the program faults at %#x while this kernel runs", s.Address)
	case Aborts: // which is how LLVM's runtime answers a fault on a GPU
		c.find(d, "the program aborts while this kernel runs")
	default:
	}
}

// Fault explains the fault of a Go kernel, if it can.
func (c *Checker) Fault(address uint64, access *event.Stack) {
	c.locked(func() { c.explainFault(address, access) })
}

func (c *Checker) explainCopysFault(address uint64) bool {
	for _, e := range c.copying {
		if host := hostSpan(e.Host); host.has(address) {
			b := cmp.Or(c.blockAt(uint64(e.Device)), &block{name: e.Name})
			c.find(lead{kind: findings.Overrun, at: placeOf(e.Site), of: b, repair: shorterSection},
				"the copy faults at byte %d of %d on the host: the storage is shorter than that, read-only or freed", address-host.Begin, host.size())
			return true
		}
	}
	return false
}

// explainFault explains a fault at the checker's own pages.
func (c *Checker) explainFault(address uint64, access *event.Stack) bool {
	for _, r := range c.running {
		if len(r.traps) == 0 {
			continue
		}
		if t := slices.MinFunc(r.traps, func(x, y trap) int { return cmp.Compare(x.distance(address), y.distance(address)) }); t.distance(address) < trapSize/2 {
			c.findHostArgument(lead{kind: findings.Unmapped, at: r.at, of: &block{name: t.name}, access: access, group: r.at})
			return true
		}
	}
	b := c.blockAt(address)
	r := c.runOf(b)
	switch {
	case b == nil || b.isDeclared:
		return false
	case b.freedAt != nil && r == nil:
		c.find(lead{kind: findings.UseAfterFree, of: b, access: access}, "the host uses a device's block that has been freed")
	case r == nil:
		return false
	case b.freedAt != nil:
		r.mistake = c.find(lead{kind: findings.UseAfterFree, at: r.at, of: b, access: access}, "the kernel uses a block that has been freed")
	default:
		r.mistake = c.findOutside(b, r, address, access)
	}
	return true
}
