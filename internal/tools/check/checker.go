// Package check finds mistakes in how a program maps its data.
package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/btree"

	"github.com/ferry/ferry/devices"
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
	// Found, if not nil, is called with a copy of each new finding, with no lock held.
	Found func(*findings.Finding)
}

// A Checker is an event.Observer. It sees more on a host device that Strict has wrapped.
type Checker struct {
	Options

	mu        probe.Mutex
	blocks    btree.Map[devices.Addr, *block] // live and lately freed, by the end of their extent
	freed     []*block
	paged     int // blocks with pages of their own
	findings  map[findingKey]*findings.Finding
	report    findings.Report
	news      []*findings.Finding
	mentioned []string // the formats of report.Unchecked
	lines     event.Lines
	launches  map[event.Place]int
	running   []*run
	traps     traps
}

type findingKey struct {
	kind, variable string
	at             event.Place
	isNote         bool
}

// New returns a checker that has seen nothing.
func New(options Options) *Checker {
	return &Checker{Options: options, findings: map[findingKey]*findings.Finding{}, launches: map[event.Place]int{}, report: findings.Report{Header: findings.Header}}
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

func (c *Checker) find(kind string, at event.Place, b *block, format string, args ...any) {
	c.add(findingKey{kind, b.name, at, false}, b, format, args)
}

func (c *Checker) note(kind string, at event.Place, b *block, format string, args ...any) {
	c.add(findingKey{kind, b.name, at, true}, b, format, args)
}

func (c *Checker) add(key findingKey, b *block, format string, args []any) {
	if c.findings[key] == nil {
		f := &findings.Finding{
			Kind: key.kind, IsNote: key.isNote, Variable: key.variable, At: c.lines.Of(key.at),
			Message: fmt.Sprintf(format, args...), Repair: findings.Repairs[key.kind],
		}
		for _, s := range b.history {
			f.History = append(f.History, findings.Step{At: c.lines.Of(s.at), What: s.what})
		}
		c.findings[key], c.report.Findings = f, append(c.report.Findings, f)
		defer func() { c.news = append(c.news, new(*f)) }() // once it is counted
	}
	c.findings[key].Count++
}

func (c *Checker) unchecked(format string, args ...any) {
	if !slices.Contains(c.mentioned, format) {
		c.mentioned, c.report.Unchecked = append(c.mentioned, format), append(c.report.Unchecked, fmt.Sprintf(format, args...))
	}
}

// Report returns the findings so far.
func (c *Checker) Report() *findings.Report {
	r := &findings.Report{Header: findings.Header, Findings: []*findings.Finding{}}
	c.mu.Lock("check")
	defer c.mu.Unlock()
	r.Unchecked = slices.Clone(c.report.Unchecked)
	for _, f := range c.report.Findings {
		r.Findings = append(r.Findings, new(*f))
	}
	return r
}

// Observe implements event.Observer.
func (c *Checker) Observe(e *event.Event) (ended func()) {
	var after func()
	c.locked(func() { after = c.observe(e) })
	if after == nil {
		return nil
	}
	return func() { c.locked(after) }
}

func (c *Checker) observe(e *event.Event) (after func()) {
	switch e.Kind {
	case event.Directive:
		return func() {
			if e.Err != nil {
				c.find(findings.Failure, e.Site.Place(), new(block), "%v", e.Err)
			}
		}
	case event.Mapped, event.Unmapped:
		for i := range e.Items {
			c.item(e, &e.Items[i])
		}
	case event.Allocate:
		return func() { c.allocated(e) }
	case event.Free:
		c.free(e)
	case event.Upload, event.Download, event.Copy, event.Fill:
		return c.transfer(e)
	case event.Kernel:
		return c.launch(e)
	case event.DeviceStop:
		c.findLeaks(e.Site.Device)
	}
	return nil
}

func (c *Checker) blockOf(it *event.Item) *block {
	if it.Entry == nil || it.Entry.Storage() != mapping.Allocated {
		return nil
	}
	return c.blockAt(it.Entry.Translate(it.Entry.Range().Begin))
}

func (c *Checker) item(e *event.Event, it *event.Item) {
	site, b := e.Site, c.blockOf(it)
	switch {
	case site.Action == event.Update && it.Entry == nil && it.Host.Size() > 0 && it.Type.Has(mapping.To|mapping.From) && !site.Unified:
		what := "is not mapped"
		if b = (&block{name: it.Name}); site.Table.Find(it.Host) != nil {
			what = "is mapped only in part"
		}
		c.find(findings.AbsentUpdate, site.Place(), b, "the data %s, so the update does nothing", what)
	case b == nil || it.New && e.Kind == event.Mapped:
	case e.Kind == event.Mapped && site.Action == event.Enter:
		b.remember(site, "present already, so nothing is copied in")
	case e.Kind == event.Unmapped && it.Type.Has(mapping.From) && !it.Last && !it.Type.Has(mapping.Always|mapping.Implicit):
		// Only exit data and the end of a target data region with map(from) ask for nothing but results.
		if asks := site.Action == event.Exit && !it.Type.Has(mapping.To); asks || !b.askedBack {
			b.swallowed, b.askedBack = new(site.Place()), asks
		}
		b.remember(site, "not the last reference, so nothing is copied back")
	}
}

func (c *Checker) allocated(e *event.Event) {
	if e.Err != nil {
		return
	}
	b := c.blockAt(e.Device)
	if b == nil || b.freedAt != nil { // the driver is not strict
		b = &block{extent: span{e.Device, e.Device + devices.Addr(e.Size)}}
		c.insert(b)
		c.unchecked("Not checked on %s, whose memory ferry cannot watch: %s, %s, %s, and a kernel's %s, %s and %s.",
			e.Site.Info.Name, findings.Stale, findings.LostWrite, findings.Uninitialized, findings.Overrun, findings.Underrun, findings.UseAfterFree)
	}
	b.name, b.device, b.entry, b.data = e.Name, e.Site.Device, e.Entry, span{e.Device, e.Device + devices.Addr(e.Size)}
	b.isPrivate = e.Entry == nil && e.Site.Action != event.Routine
	b.remember(e.Site, fmt.Sprintf("allocated %d bytes on device %d", e.Size, b.device))
	b.startCopies()
}

func (c *Checker) free(e *event.Event) {
	at, b := e.Site.Place(), c.blockAt(e.Device)
	switch {
	case b != nil && b.freedAt != nil:
		c.find(findings.BadFree, at, b, "the block has been freed already")
	case b != nil && b.device != e.Site.Device:
		c.find(findings.WrongDevice, at, b, "the block is on device %d, and is freed on device %d", b.device, e.Site.Device)
	case b == nil || e.Size == 0:
		c.find(findings.BadFree, at, cmp.Or(b, new(block)), "%#x did not come from omp_target_alloc", e.Device)
	default:
		c.checkGuards(b, at)
		c.findLostWrite(b, at)
		b.remember(e.Site, "freed")
		c.retire(b, at)
	}
}

func (c *Checker) findLostWrite(b *block, at event.Place) {
	offset, changed := b.changedOnDevice()
	switch {
	case !changed:
	case b.swallowed != nil && b.askedBack:
		c.find(findings.LostWrite, at, b, "what the device wrote, from byte %d, is thrown away, though %s asked for it", offset, c.lines.Of(*b.swallowed).Where())
	case b.swallowed != nil || b.wasUploaded:
		c.note(findings.LostWrite, at, b, "what the device wrote, from byte %d, never reaches the host", offset)
	}
}

func (c *Checker) transfer(e *event.Event) (after func()) {
	if e.Entry == nil && e.Site.Action == event.Routine {
		c.checkPointer(e, e.Device, e.Site.Device)
		if e.Kind == event.Copy {
			c.checkPointer(e, e.Source, e.SourceDevice)
		} else if b := c.blockAt(devices.Addr(e.Host.Begin)); b != nil && b.isStrict && e.Kind != event.Fill {
			c.find(findings.WrongDevice, e.Site.Place(), b, "the block is on device %d, and is given as the host's", b.device)
		}
	}
	b := c.blockAt(e.Device)
	if b == nil || b.freedAt != nil {
		return nil
	}
	return func() {
		if e.Err == nil {
			b.transferred(e)
		}
	}
}

func (c *Checker) checkPointer(e *event.Event, address devices.Addr, device int) {
	b := c.blockAt(address)
	if next := c.blockAfter(address); b == nil && next != nil && next.data.begin < address+devices.Addr(e.Size) {
		b = next // a GPU's block has no guard zone in which the copy could start
	}
	switch at := e.Site.Place(); {
	case b == nil: // a declare target variable, or another library's memory
	case b.freedAt != nil:
		c.find(findings.UseAfterFree, at, b, "the block has been freed")
	case b.device != device:
		c.find(findings.WrongDevice, at, b, "the block is on device %d, and is given to device %d", b.device, device)
	case address < b.data.begin:
		c.find(findings.Underrun, at, b, "the call starts %d bytes before the block", b.data.begin-address)
	case address+devices.Addr(e.Size) > b.data.end:
		c.find(findings.Overrun, at, b, "the call reaches %d bytes past the block's %d", address+devices.Addr(e.Size)-b.data.end, b.data.size())
	}
}

func (c *Checker) findLeaks(device int) {
	for _, b := range c.blocks.Values() {
		if b.device == device && b.freedAt == nil && len(b.history) > 0 && !b.isPrivate {
			c.find(findings.Leak, b.history[0].at, b, "%d bytes are still on device %d when the program ends", b.data.size(), device)
			if b.askedBack {
				c.findLostWrite(b, *b.swallowed)
			}
		}
	}
}
