package check

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/mapping"
)

// A Watcher sees what a kernel does with memory, by protecting pages. Only the C library has one.
type Watcher interface {
	// Works reports whether faults still reach the watcher, and not a handler of the program's.
	Works() bool
	// Watch follows the accesses to the pages that hold a Suspect word, up to a number of
	// them. marks has a byte for every four of the pages. stop returns the first suspect
	// word that was read, or 0, and leaves Cleared those that may have been written.
	Watch(pages devices.Addr, marks []byte, accesses int) (stop func() devices.Addr)
}

// The marks of a word.
const (
	Suspect = 1
	Cleared = 2
)

// A run is a kernel that is running.
type run struct {
	at     event.Place
	blocks []*block
	traps  []trap
}

// Following one access takes two signals. A directive's first launch gets this many, and each later one half.
const firstAccesses, fewestAccesses = 1 << 14, 32

func (c *Checker) launch(e *event.Event) (after func()) {
	r := &run{at: e.Site.Place()}
	watches := c.Watcher != nil && c.Watcher.Works() && platform.TraitsOf(e.Site.Info).OnHost
	if !watches && platform.TraitsOf(e.Site.Info).OnHost {
		c.unchecked("A kernel's reads cannot be seen in a Go program, or in one with a handler for SIGSEGV: %s and %s are only notes, and %s is not checked.",
			findings.Stale, findings.Unmapped, findings.Uninitialized)
	}
	c.checkArguments(e, r, watches)

	var stops []func()
	accesses := max(firstAccesses>>min(c.launches[r.at], 31), fewestAccesses)
	c.launches[r.at]++
	for _, b := range r.blocks {
		b.remember(e.Site, "used by a kernel")
		if marks, host := c.compare(b, c.launches[r.at]); marks != nil && watches && b.isPaged {
			stops = append(stops, c.watch(b, r.at, marks, host, accesses))
		} else if word := b.firstStale(marks); word >= 0 {
			c.note(findings.Stale, r.at, b, "the host has changed byte %d since it was last copied, and a kernel may read it", word)
		}
	}
	c.running = append(c.running, r)
	return func() {
		for _, stop := range stops {
			stop()
		}
		for _, b := range r.blocks {
			c.checkGuards(b, r.at)
			b.untrap(r.traps)
		}
		c.running = slices.DeleteFunc(c.running, func(other *run) bool { return other == r })
	}
}

func (c *Checker) checkArguments(e *event.Event, r *run, watches bool) {
	seen, args := map[*block]bool{nil: true}, e.Launch.Args
	for i := range e.Site.Items {
		it := &e.Site.Items[i]
		b := c.blockOf(it)
		if it.Type.Has(mapping.TargetParam) && len(args) > 0 {
			if it.Entry == nil {
				b = c.checkArgument(e.Site, it, &args[0], r, watches)
			}
			args = args[1:]
		}
		if !seen[b] {
			seen[b], r.blocks = true, append(r.blocks, b)
		}
	}
}

// checkArgument checks an argument that is not mapped, and returns the live block that it points into.
func (c *Checker) checkArgument(site *event.Site, it *event.Item, arg *uint64, r *run, watches bool) *block {
	switch b := c.blockAt(devices.Addr(*arg)); {
	case b != nil && b.freedAt == nil && b.device != site.Device:
		c.find(findings.WrongDevice, r.at, b, "the block is on device %d, and %s gives it to a kernel on device %d", b.device, it.Name, site.Device)
	case b != nil && b.freedAt == nil:
		return b
	case b != nil || *arg == 0 || it.Type.Has(mapping.Literal|mapping.Private) || site.Unified:
	case watches && c.traps.set(r, it.Name, arg):
	default:
		c.note(findings.Unmapped, r.at, &block{name: it.Name}, "the kernel gets a pointer to memory that is not mapped")
	}
	return nil
}

// A larger block is compared with the host at a directive's first launches, and then only
// as often as keeps the comparing to a fifth of the time.
const alwaysCompared, firstLaunches, restPerScan = 64 << 10, 16, 4

func (c *Checker) compare(b *block, launches int) (marks, host []byte) {
	if b.data.size() <= alwaysCompared {
		return b.suspects()
	}
	began := time.Now()
	if launches > firstLaunches && began.Before(b.restsUntil) {
		c.unchecked("After a directive's first %d launches, blocks over %d KiB were checked for stale data only at some.", firstLaunches, alwaysCompared>>10)
		return nil, nil
	}
	defer func() { b.restsUntil = time.Now().Add(restPerScan * time.Since(began)) }()
	return b.suspects()
}

// suspects marks the words that the device has not changed and the host has, and those that
// neither side has filled. It returns nil if there is none, and else the host's bytes too.
func (b *block) suspects() (marks, host []byte) {
	if !b.isStrict || b.isWatched || b.isPrivate {
		return nil, nil
	}
	now := b.data.bytes()
	if b.onDevice != nil {
		if host = readHost(b.entry); host == nil || bytes.Equal(host, b.onHost) {
			host = b.onHost
		}
	}
	mark := func(offset int) {
		if marks == nil {
			marks = make([]byte, b.usable.size()/4+1)
		}
		marks[(b.data.begin-b.usable.begin+devices.Addr(offset))/4] = Suspect
	}
	const chunk = 4096
	for first := int(-b.data.begin % 4); first < len(now); first += chunk {
		last := min(first+chunk, len(now))
		if !bytes.Contains(now[first:last], poisonWord[:]) && (host == nil || bytes.Equal(host[first:last], b.onHost[first:last])) {
			continue
		}
		for i := first; i+4 <= last; i += 4 {
			// A kernel's double may keep half of its bits, so the device's changes count by eight bytes.
			from := max(i-int(b.data.begin+devices.Addr(i))%8, 0)
			to := min(from+8, len(now))
			if [4]byte(now[i:]) == poisonWord || host != nil && [4]byte(host[i:]) != [4]byte(b.onHost[i:]) && bytes.Equal(now[from:to], b.onDevice[from:to]) {
				mark(i)
			}
		}
	}
	return marks, host
}

func (b *block) offsetOf(mark int) int { return 4*mark - int(b.data.begin-b.usable.begin) }

func (b *block) isPoisoned(offset int) bool { return [4]byte(b.data.bytes()[offset:]) == poisonWord }

func (b *block) firstStale(marks []byte) int {
	for i, mark := range marks {
		if mark == Suspect && !b.isPoisoned(b.offsetOf(i)) {
			return b.offsetOf(i)
		}
	}
	return -1
}

func (c *Checker) watch(b *block, at event.Place, marks, host []byte, accesses int) (stop func()) {
	stopWatcher := c.Watcher.Watch(b.usable.begin, marks[:len(marks)-1], accesses)
	b.isWatched = true
	return func() {
		read := stopWatcher()
		if b.isWatched = false; b.freedAt != nil {
			return
		}
		switch offset := int(read - b.data.begin); {
		case read == 0:
		case b.onDevice == nil || [4]byte(b.onDevice[offset:]) == poisonWord:
			c.find(findings.Uninitialized, at, b, "the kernel reads byte %d, which nothing has filled", offset)
		default:
			c.find(findings.Stale, at, b, "the kernel reads byte %d, which the host has changed since it was last copied", offset)
		}
		for i, mark := range marks {
			if offset := b.offsetOf(i); mark == Cleared && b.onHost != nil {
				copy(b.onHost[offset:offset+4], host[offset:])
			}
		}
	}
}

// A trap stands in for a host pointer that a kernel was given, so that following it faults.
type trap struct {
	name          string
	host, address uint64
}

// traps is address space without memory, whose slots are used in turn.
type traps struct {
	begin devices.Addr
	next  uint64
}

const trapSlots, trapSize = 1024, 1 << 30

func (t *traps) set(r *run, name string, arg *uint64) bool {
	if t.begin == 0 {
		var err error
		if t.begin, err = mapNothing(trapSlots * trapSize); err != nil {
			t.begin = 0
			return false
		}
	}
	// Pointers into one array keep their distance, as a kernel may subtract them.
	for _, other := range r.traps {
		if distance := *arg - other.host; distance+trapSize/4 < trapSize/2 {
			r.traps = append(r.traps, trap{name, *arg, other.address + distance})
			*arg = other.address + distance
			return true
		}
	}
	t.next++
	r.traps = append(r.traps, trap{name, *arg, uint64(t.begin) + t.next%trapSlots*trapSize + trapSize/2 + *arg%pageSize})
	*arg = r.traps[len(r.traps)-1].address
	return true
}

func (t trap) distance(address uint64) uint64 {
	return max(address, t.address) - min(address, t.address)
}

// untrap puts the host's pointer back wherever a kernel has only stored it.
func (b *block) untrap(traps []trap) {
	if len(traps) == 0 || !b.isStrict || b.freedAt != nil || b.isWatched {
		return
	}
	first := (b.data.begin + 7) &^ 7
	words := raw.Slice[uint64](first, int(max(b.data.end, first)-first)/8)
	for _, t := range traps {
		for i, word := range words {
			if word == t.address {
				words[i] = t.host
			}
		}
	}
}

// Fault explains an access that is about to end the program, if it can.
func (c *Checker) Fault(address uint64) {
	c.locked(func() {
		b := c.blockAt(devices.Addr(address))
		var at event.Place
		for _, r := range c.running {
			if at == (event.Place{}) || slices.Contains(r.blocks, b) {
				at = r.at
			}
			if len(r.traps) == 0 {
				continue
			}
			if t := slices.MinFunc(r.traps, func(x, y trap) int { return cmp.Compare(x.distance(address), y.distance(address)) }); t.distance(address) < trapSize/2 {
				c.find(findings.Unmapped, r.at, &block{name: t.name}, "the kernel follows a pointer to host memory that is not mapped")
				return
			}
		}
		switch {
		case len(c.running) == 0:
		case b == nil:
			c.find(findings.Failure, at, new(block), "the program faults at %#x while this kernel runs", address)
		case b.freedAt != nil:
			c.find(findings.UseAfterFree, at, b, "the kernel uses a block that has been freed")
		case devices.Addr(address) < b.data.begin:
			c.find(findings.Underrun, at, b, "the kernel reaches %d bytes before the start", b.data.begin-devices.Addr(address))
		default:
			c.find(findings.Overrun, at, b, "the kernel reaches byte %d, and there are %d", devices.Addr(address)-b.data.begin, b.data.size())
		}
	})
}

// Abort reports a kernel that is running as the process aborts, which is how LLVM's runtime answers a fault on a GPU.
func (c *Checker) Abort() {
	c.locked(func() {
		if len(c.running) > 0 {
			c.find(findings.Failure, c.running[0].at, new(block), "the program aborts while this kernel runs")
		}
	})
}
