// Package check finds mistakes in how a program maps its data.
//
// It keeps copies of both sides of each mapping (mirror.go), by which it knows the bytes that are stale, unfilled or
// newer on the device. A Watcher closes the pages that hold them, and tells of the access that reads one.
package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
)

// Options configures a Checker.
type Options struct {
	MemoryCap uint64 // of each host device; 0 is none
	Thorough  bool   // check everything, at any cost
	Watcher   Watcher
	// Found, if not nil, is called with a copy of each new finding that no other has caused, with no lock held.
	Found func(*findings.Finding)
}

// A Checker is an event.Observer. It sees more on a host device that Strict has wrapped.
type Checker struct {
	Options

	mu probe.Mutex
	ledger
	blocks   btree.Map[uint64, *block] // live and lately freed, by the end of their extent
	freed    []*block
	paged    int // blocks with pages of their own
	lastID   uint64
	watched  map[uint64]*block // by id
	declared map[int][]*block  // by device
	dropped  droppedBlocks
	scratch  [maxPointers]uint64 // for the watcher's lists
	spares   spares
	budget   budget

	running     []*run
	copying     []*event.Event
	traps       traps
	fromDevices map[uint64]struct{}               // pointers that kernels have given to the host
	accessible  btree.Map[uint64, uint64]         // the beginnings and ends of what omp_target_is_accessible has approved
	failedBy    map[*event.Site]*findings.Finding // the mistakes of Go kernels, until their directives fail
	firstPoison *findings.Finding                 // a kernel's read of unfilled bytes
	lastFault   handledFault

	coverage  findings.Coverage
	unchecked []string
}

// New returns a checker that has seen nothing.
func New(options Options) *Checker {
	return &Checker{
		Options: options, watched: map[uint64]*block{}, declared: map[int][]*block{}, fromDevices: map[uint64]struct{}{},
		failedBy: map[*event.Site]*findings.Finding{},
		ledger:   newLedger(),
		budget:   budget{isEndless: options.Thorough, began: time.Now(), seen: map[situation]struct{}{}},
		coverage: findings.Coverage{Skipped: map[string]uint64{}},
	}
}

func (c *Checker) locked(work func()) {
	c.mu.Lock("check")
	defer func() {
		news := c.news
		c.news = nil
		if c.mu.Unlock(); c.Found != nil {
			for _, f := range news {
				c.Found(f)
			}
		}
	}()
	work()
}

func (c *Checker) sight() Sight {
	if c.Watcher == nil {
		return SeesNothing
	}
	return c.Watcher.Sight()
}

// hold keeps memory open for the checker's own use.
func (c *Checker) hold(s Span) (release func()) {
	if c.Watcher == nil {
		return func() {}
	}
	return c.Watcher.Hold(s)
}

// Report returns the findings so far.
func (c *Checker) Report() *findings.Report {
	c.mu.Lock("check")
	defer c.mu.Unlock()
	coverage := c.coverage
	if coverage.Skipped = maps.Clone(coverage.Skipped); c.Watcher != nil {
		onHost, inKernels := c.Watcher.Abandoned()
		coverage.Skipped[skippedOnHost], coverage.Skipped[skippedInKernel] = onHost, inKernels
		maps.DeleteFunc(coverage.Skipped, func(_ string, times uint64) bool { return times == 0 })
	}
	return &findings.Report{Header: findings.Header, Findings: c.copyFindings(), Unchecked: slices.Clone(c.unchecked), Coverage: &coverage}
}

// Observe implements event.Observer.
func (c *Checker) Observe(e *event.Event) (ended func()) {
	if c.Watcher != nil && (e.Kind == event.Unload || e.Kind == event.DeviceStop) {
		c.Watcher.AwaitSightings() // a thread may exit for the very value that another has been seen to read
	}
	var after func()
	c.locked(func() { after = c.observe(e) })
	if after == nil {
		return nil
	}
	return func() { c.locked(after) }
}

func (c *Checker) observe(e *event.Event) (after func()) {
	if e.Kind == event.Directive || e.Site.Routine != "" {
		c.coverage.Directives++
	}
	switch e.Kind {
	case event.Directive:
		return func() {
			if e.Err != nil {
				c.explainFailure(e)
			}
		}
	case event.Mapped, event.Unmapped:
		c.items(e)
	case event.Allocate:
		return func() { c.allocated(e) }
	case event.Free:
		c.free(e)
	case event.Upload, event.Download, event.Copy, event.Fill:
		return c.transfer(e)
	case event.Attach:
		c.attach(e)
	case event.Kernel:
		return c.launch(e)
	case event.Load:
		return c.load(e)
	case event.Unload:
		return c.unload(e)
	case event.Accessible:
		c.accessible.Set(uint64(e.Host.Begin), uint64(e.Host.End))
	case event.DeviceStop:
		c.findLeaks(e.Site.Device)
	}
	return nil
}

// explainFailure puts a directive's failure under its kernel's mistake, or under what has made its sections overlap.
func (c *Checker) explainFailure(e *event.Event) {
	failure := lead{kind: findings.Failure, at: placeOf(e.Site), of: new(block), cause: c.failedBy[e.Site]}
	delete(c.failedBy, e.Site)
	for _, it := range e.Items {
		if it.Host.Size() == 0 || it.Host.End > mapping.AddressLimit || it.Type.Has(mapping.Literal) {
			continue
		}
		if b := c.blockOf(e.Site.Table.Find(it.Host)); b != nil {
			failure.cause = cmp.Or(failure.cause, c.confirmFreed(b, e.Site), c.causes[b.mistake(findings.Overrun)])
		}
		named := &block{name: it.Name, mappedBy: failure.at}
		if failure.cause = cmp.Or(failure.cause, c.causes[named.mistake(findings.Overrun)]); failure.cause == nil && c.sight() >= SeesHost {
			failure.cause = c.checkStorage(named, hostSpan(it.Host), failure.at)
		}
	}
	c.find(failure, "%v", e.Err)
}

func (c *Checker) items(e *event.Event) {
	site, at := e.Site, placeOf(e.Site)
	counted := map[*block]bool{}
	for i := range e.Items {
		it := &e.Items[i]
		b := c.blockOf(it.Entry)
		if site.Action == event.Update && it.Entry == nil && it.Host.Size() > 0 && it.Type.Has(mapping.To|mapping.From) && !site.Unified {
			c.findAbsentUpdate(site, it)
		}
		if b == nil || b.entry != it.Entry {
			continue
		}
		c.confirmFreed(b, site)
		if e.Kind == event.Mapped && site.Action <= event.Exit && !counted[b] && !b.isDeclared {
			counted[b] = true
			b.count(at, site.Action == event.Enter)
		}
		switch {
		case e.Kind == event.Mapped && site.Action == event.Enter && !it.New:
			b.remember(at.Place, "present already, so nothing is copied in")
		case e.Kind == event.Unmapped && it.Type.Has(mapping.From) && !it.Last && !it.Type.Has(mapping.Always|mapping.Implicit):
			// Only exit data and the end of a target data region with map(from) ask for nothing but results.
			if asks := site.Action == event.Exit && !it.Type.Has(mapping.To); asks || !b.askedBack {
				b.swallowed, b.askedBack = &at, asks
			}
			b.remember(at.Place, "not the last reference, so nothing is copied back")
		}
	}
}

// maxAbsences bounds the updates to which later findings are traced.
const maxAbsences = 256

func (c *Checker) findAbsentUpdate(site *event.Site, it *event.Item) {
	what, at := "is not mapped", placeOf(site)
	if site.Table.Find(it.Host) != nil {
		what = "is mapped only in part"
	}
	d := lead{kind: findings.AbsentUpdate, at: at, group: at, of: &block{name: it.Name}}
	a := absence{hostSpan(it.Host), c.find(d, "the data %s, so the update does nothing", what)}
	if len(c.absences) < maxAbsences && !slices.Contains(c.absences, a) {
		c.absences = append(c.absences, a)
	}
}

func (c *Checker) allocated(e *event.Event) {
	if e.Err != nil {
		return
	}
	data := spanAt(e.Device, e.Size)
	b := c.blockAt(data.Begin)
	if b == nil || b.freedAt != nil { // the driver is not strict
		b = &block{extent: data}
		c.insert(b)
		c.mention(fmt.Sprintf(foreignMemory, e.Site.Info.Name))
	}
	b.name, b.device, b.entry, b.data, b.host, b.mappedBy = e.Name, e.Site.Device, e.Entry, data, hostSpan(e.Host), placeOf(e.Site)
	b.madeBy, b.isPrivate = e.Site, e.Entry == nil && e.Site.Action != event.Routine
	b.remember(b.mappedBy.Place, fmt.Sprintf("allocated %d bytes on device %d", e.Size, b.device))
	if b.isStrict {
		b.mayBeEmpty = slices.Repeat([]bool{true}, data.pages())
	}
	if b.host.size() > 0 {
		c.meetHost(b)
	}
}

func (c *Checker) free(e *event.Event) {
	at, b := placeOf(e.Site), c.blockAt(uint64(e.Device))
	switch {
	case b != nil && b.freedAt != nil:
		c.find(lead{kind: findings.BadFree, at: at, of: b}, "the block has been freed already")
	case b != nil && b.device != e.Site.Device:
		c.find(lead{kind: findings.WrongDevice, at: at, of: b}, "the block is on device %d, and is freed on device %d", b.device, e.Site.Device)
	case b == nil || e.Size == 0:
		c.find(lead{kind: findings.BadFree, at: at, of: cmp.Or(b, new(block))}, "%#x did not come from omp_target_alloc", e.Device)
	default:
		c.stopFollowing(b)
		c.checkGuards(b, at, false)
		c.confirmFreed(b, e.Site)
		b.remember(at.Place, "freed")
		c.dropResults(b, at, e.Site)
		c.retire(b, at)
	}
}
