// Package info writes the log that LIBOMPTARGET_INFO asks for. People and scripts
// search it for LLVM's field names, so each line starts as LLVM's does.
package info

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// The bits of LIBOMPTARGET_INFO.
const (
	arguments = 1 << iota
	existing
	table
	changes
	launches
	transfers
	absent
)

// A Log is an event.Observer.
type Log struct {
	out   io.Writer
	flags atomic.Uint32
}

// NewLog returns a log with no flag set.
func NewLog(out io.Writer) *Log { return &Log{out: out} }

// SetFlags chooses what is written from now on.
func (l *Log) SetFlags(flags uint32) { l.flags.Store(flags) }

// A page collects an event's lines, so that threads do not interleave theirs.
type page struct {
	strings.Builder
	site  *event.Site
	flags uint32
}

func (p *page) line(flag uint32, format string, args ...any) {
	if p.flags&flag != 0 {
		fmt.Fprintf(&p.Builder, "omptarget device %d info: "+format+"\n", append([]any{p.site.Device}, args...)...)
	}
}

func (l *Log) write(site *event.Site, flags uint32, fill func(*page)) {
	p := &page{site: site, flags: flags}
	if fill(p); p.Len() > 0 {
		_, _ = io.WriteString(l.out, p.String())
	}
}

// DumpTable writes the table of the site's device, whatever the flags.
func (l *Log) DumpTable(site *event.Site) { l.write(site, table, (*page).table) }

// Explain writes a line among those on launches.
func (l *Log) Explain(device int, line string) {
	l.write(&event.Site{Device: device}, l.flags.Load(), func(p *page) { p.line(launches, "%s", line) })
}

// Observe implements event.Observer.
func (l *Log) Observe(e *event.Event) (ended func()) {
	l.write(e.Site, l.flags.Load(), func(p *page) { p.begun(e) })
	return func() { l.write(e.Site, l.flags.Load(), func(p *page) { p.ended(e) }) }
}

var constructs = [...]string{
	event.Enter: "Entering OpenMP data region with being_mapper", event.Exit: "Exiting OpenMP data region with end_mapper",
	event.Update: "Updating data within the OpenMP data region with update_mapper", event.Region: "Entering OpenMP kernel",
}

func (p *page) begun(e *event.Event) {
	switch e.Kind {
	case event.Directive:
		p.line(arguments, "%s at %v with %d arguments:", constructs[e.Site.Action], e.Site.Location, len(e.Items))
		for _, it := range e.Items {
			p.line(arguments, "%s(%s)[%d]%s", clause(it.Type), named(it.Name), it.Host.Size(), when(it.Type.Has(mapping.Implicit), " (implicit)"))
		}
	case event.Mapped, event.Unmapped:
		for _, it := range e.Items {
			p.item(e, &it)
		}
	case event.Upload, event.Attach:
		p.line(transfers, "Copying data from host to device, HstPtr=0x%016x, TgtPtr=0x%016x, Size=%d, Name=%s", e.Host.Begin, e.Device, e.Size, named(e.Name))
	case event.Download:
		p.line(transfers, "Copying data from device to host, TgtPtr=0x%016x, HstPtr=0x%016x, Size=%d, Name=%s", e.Device, e.Host.Begin, e.Size, named(e.Name))
	case event.Copy:
		p.line(transfers, "Copying data from device %d to device %d, SrcPtr=0x%016x, DstPtr=0x%016x, Size=%d", e.SourceDevice, e.Site.Device, e.Source, e.Device, e.Size)
	case event.Kernel:
		if p.flags&table != 0 {
			p.table()
		}
		p.line(launches, "Launching kernel %s with [%s] blocks and [%s] threads through the %s driver", e.Name, asked(e.Launch.Teams), asked(e.Launch.Threads), e.Site.Driver)
	case event.Free:
		if e.Entry != nil {
			p.removed(e.Entry)
		}
	}
}

func (p *page) ended(e *event.Event) {
	switch {
	case e.Kind == event.Allocate && e.Entry != nil && e.Err == nil:
		p.created(e.Entry, uint64(e.Device))
	case e.Kind == event.Directive && e.Err != nil && p.flags&table != 0:
		p.table()
	}
}

func (p *page) item(e *event.Event, it *event.Item) {
	entering := e.Kind == event.Mapped && (e.Site.Action == event.Enter || e.Site.Action == event.Region)
	switch {
	case it.Type.Has(mapping.Literal | mapping.Private):
	case it.Entry == nil:
		if entering && it.Base != 0 {
			p.line(absent, "variable %s does not have a valid device counterpart", named(it.Name))
		}
	case it.New && entering:
		if it.Entry.Storage() == mapping.Shared && it.Host == it.Entry.Range() {
			p.created(it.Entry, uint64(it.Host.Begin))
		}
	case e.Kind == event.Unmapped || e.Site.Action != event.Exit:
		change := " (update suppressed)"
		if entering {
			change = " (incremented)"
		} else if e.Kind == event.Unmapped {
			change = " (decremented" + when(it.Last, ", delayed deletion") + ")"
		}
		held := it.Type.Has(mapping.OmpxHold)
		p.line(existing, "Mapping exists%s with HstPtrBegin=0x%016x, TgtPtrBegin=0x%016x, Size=%d, DynRefCount=%s%s, HoldRefCount=%d%s, Name=%s",
			when(it.Type.Has(mapping.Implicit), " (implicit)"), it.Host.Begin, it.Entry.Translate(it.Host.Begin), it.Host.Size(),
			dynamic(it.State), when(!held, change), it.State.Hold(), when(held, change), named(it.Name))
		if it.Last && it.Entry.Storage() == mapping.Shared && it.Host == it.Entry.Range() {
			p.removed(it.Entry)
		}
	}
}

func (p *page) created(e *mapping.Entry, device uint64) {
	p.line(changes, "Creating new map entry with HstPtrBase=0x%016x, HstPtrBegin=0x%016x, TgtPtrBegin=0x%016x, Size=%d, DynRefCount=%s, HoldRefCount=%d, Name=%s",
		e.Base(), e.Range().Begin, device, e.Range().Size(), dynamic(e.State()), e.State().Hold(), nameOf(e))
}

func (p *page) removed(e *mapping.Entry) {
	p.line(changes, "Removing map entry with HstPtrBegin=0x%016x, TgtPtrBegin=0x%016x, Size=%d, Name=%s",
		e.Range().Begin, e.Translate(e.Range().Begin), e.Range().Size(), nameOf(e))
}

func (p *page) table() {
	entries := slices.SortedFunc(p.site.Table.All(), func(a, b *mapping.Entry) int { return cmp.Compare(a.Range().Begin, b.Range().Begin) })
	if len(entries) == 0 {
		p.line(table, "OpenMP Host-Device pointer mappings table empty")
		return
	}
	const row = "%-18v %-18v %-8v %-11v %-12v %v"
	p.line(table, "OpenMP Host-Device pointer mappings after block at %v:", p.site.Location)
	p.line(table, row, "Host Ptr", "Target Ptr", "Size (B)", "DynRefCount", "HoldRefCount", "Declaration")
	for _, e := range entries {
		if state, host := e.State(), e.Range(); state.Stage() != mapping.Filling {
			p.line(table, row, fmt.Sprintf("0x%016x", host.Begin), fmt.Sprintf("0x%016x", e.Translate(host.Begin)), host.Size(), dynamic(state), state.Hold(), nameOf(e))
		}
	}
}

func clause(t mapping.Type) string {
	switch {
	case t.Has(mapping.Literal), t.Has(mapping.Private) && t.Has(mapping.To):
		return "firstprivate"
	case t.Has(mapping.Private):
		return "private"
	case t.Has(mapping.ReturnParam) && !t.Has(mapping.To|mapping.From):
		return "use_address"
	}
	return [...]string{"alloc", "to", "from", "tofrom"}[t&(mapping.To|mapping.From)]
}

func dynamic(s mapping.State) string {
	if s.Infinite() {
		return "INF"
	}
	return strconv.Itoa(s.Dynamic())
}

// asked is a size that the region's clauses give, or leave to the device.
func asked(size [3]uint32) string {
	return fmt.Sprintf("%s,%d,%d", cmp.Or(when(size[0] == 0, "default"), strconv.Itoa(int(size[0]))), max(size[1], 1), max(size[2], 1))
}

func nameOf(e *mapping.Entry) string { return named(e.Origin().String()) }

func named(name string) string { return cmp.Or(name, "unknown") }

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
