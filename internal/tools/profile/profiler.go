package profile

import (
	"hash/maphash"
	"maps"
	"time"

	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
)

// A Profiler is an event.Observer. Its memory grows with the program's text, not with its run.
type Profiler struct {
	seed maphash.Seed

	mu          probe.Mutex
	rows        map[rowKey]*Row
	lines       event.Lines
	inUse, peak map[int]uint64
	uses        map[int]uint64 // by device: how often something there may have read its memory
	ranges      map[rangeKey]*history
	pending     map[*event.Site]*Row // the bytes and the profiler's own time, of directives under way
}

type rowKey struct {
	kind, variable string
	at             event.Place
}

// A rangeKey is host memory as one device knows it. For a block that no map made, it holds the size and the place.
type rangeKey struct {
	device int
	host   mapping.Range
	at     event.Place
}

// A history is what last happened to a range.
type history struct {
	allocated bool
	moved     event.Kind // Upload, Download, or 0
	hash      uint64     // of the bytes that both sides had then

	// The last upload, until the device's uses have changed.
	unused     *rowKey
	uses, took uint64
}

// maxRanges bounds the histories. When it is reached they start afresh, and some waste goes unseen.
const maxRanges = 1 << 17

// New returns a profiler that has seen nothing.
func New() *Profiler {
	return &Profiler{
		seed: maphash.MakeSeed(), rows: map[rowKey]*Row{}, inUse: map[int]uint64{}, peak: map[int]uint64{}, uses: map[int]uint64{},
		ranges: map[rangeKey]*history{}, pending: map[*event.Site]*Row{},
	}
}

var kinds = map[event.Kind]string{
	event.Directive: directive, event.Kernel: kernel, event.Upload: upload, event.Download: download,
	event.Allocate: allocate, event.Free: allocate, event.Copy: onDevice, event.Fill: onDevice,
}

// Observe implements event.Observer.
func (p *Profiler) Observe(e *event.Event) (ended func()) {
	if kinds[e.Kind] == "" {
		return nil
	}
	entered := time.Now()
	// Only a host device shows whether a kernel has changed what was uploaded.
	var before uint64
	if platform.TraitsOf(e.Site.Info).OnHost && e.Entry != nil && (e.Kind == event.Free || e.Kind == event.Upload && e.Entry.State().Stage() != mapping.Filling) {
		before = p.deviceHash(e)
	}
	if e.Kind == event.Directive || e.Kind == event.Kernel || e.Kind == event.Copy {
		p.begin(e)
	}
	began := time.Now()
	return func() {
		took := time.Since(began)
		var hash uint64
		if e.Err == nil && e.Entry != nil && (e.Kind == event.Upload || e.Kind == event.Download) {
			hash = maphash.Bytes(p.seed, e.Entry.Bytes(e.Host))
		}
		p.mu.Lock("profile")
		defer p.mu.Unlock()
		p.record(e, uint64(took), before, hash)
		if whole := p.pending[e.Site]; whole != nil {
			whole.Time += uint64(time.Since(entered) - took)
		}
	}
}

// deviceHash returns 0 for bytes that differ from the host's by design.
func (p *Profiler) deviceHash(e *event.Event) uint64 {
	if origin := e.Entry.Origin(); e.Entry.HasAttachments() || origin != nil && origin.Layout != nil {
		return 0
	}
	return maphash.Bytes(p.seed, raw.Bytes(e.Device, e.Size))
}

func (p *Profiler) begin(e *event.Event) {
	p.mu.Lock("profile")
	defer p.mu.Unlock()
	switch e.Kind {
	case event.Directive:
		p.pending[e.Site] = new(Row)
	case event.Copy:
		p.uses[e.SourceDevice]++
	default:
		p.uses[e.Site.Device]++
	}
}

func (p *Profiler) add(key rowKey, kind string, row Row) {
	if key.kind = kind; p.rows[key] == nil {
		p.rows[key] = new(Row)
	}
	p.rows[key].add(row)
}

func (p *Profiler) record(e *event.Event, took, before, hash uint64) {
	key, row, device := rowKey{at: e.Site.Place(), variable: e.Name}, Row{Calls: 1, Time: took, Bytes: e.Size}, e.Site.Device
	switch whole := p.pending[e.Site]; {
	case e.Kind == event.Directive:
		row.Time, row.Bytes = took-min(whole.Time, took), whole.Bytes
		delete(p.pending, e.Site)
	case e.Kind == event.Kernel:
		key.variable = ""
		p.uses[device]++ // a kernel that was running may have read an upload
	case e.Err != nil:
		return
	case e.Kind == event.Allocate:
		p.inUse[device] += e.Size
		p.peak[device] = max(p.peak[device], p.inUse[device])
		if h := p.historyOf(e); h.allocated {
			p.add(key, reallocate, row)
		} else {
			h.allocated = e.Entry != nil || e.Site.Action == event.Routine // private storage cannot be kept
		}
	case e.Kind == event.Free:
		p.inUse[device] -= min(e.Size, p.inUse[device])
		p.replace(p.historyOf(e), device, e.Size, before)
		return
	case e.Kind == event.Upload, e.Kind == event.Download:
		if whole != nil {
			whole.Bytes += e.Size
		}
		if e.Entry != nil {
			p.judge(e, key, row, before, hash)
		}
	}
	p.add(key, kinds[e.Kind], row)
}

func (p *Profiler) historyOf(e *event.Event) *history {
	key := rangeKey{device: e.Site.Device, host: e.Host}
	if e.Host.Size() == 0 {
		key.host.End, key.at = mapping.HostAddr(e.Size), e.Site.Place()
	}
	if p.ranges[key] == nil {
		if len(p.ranges) == maxRanges {
			clear(p.ranges)
		}
		p.ranges[key] = new(history)
	}
	return p.ranges[key]
}

// replace notes that the device's bytes, which have the given hash if that is not 0, are about to go.
func (p *Profiler) replace(h *history, device int, size, hash uint64) {
	if h.unused != nil && h.uses == p.uses[device] {
		p.add(*h.unused, unused, Row{Calls: 1, Time: h.took, Bytes: size})
	}
	if h.unused = nil; hash != 0 && hash != h.hash {
		h.moved = 0
	}
}

func (p *Profiler) judge(e *event.Event, key rowKey, row Row, before, hash uint64) {
	h, device := p.historyOf(e), e.Site.Device
	if e.Kind == event.Upload {
		p.replace(h, device, e.Size, before)
	}
	switch h.unused = nil; {
	case h.moved != 0 && h.hash == hash && h.moved == event.Upload && e.Kind == event.Upload:
		p.add(key, duplicate, row)
	case h.moved != 0 && h.hash == hash && h.moved != e.Kind:
		p.add(key, roundTrip, row)
	case e.Kind == event.Upload:
		h.unused, h.uses, h.took = &key, p.uses[device], row.Time
	}
	h.moved, h.hash = e.Kind, hash
}

// Report returns what has been seen so far.
func (p *Profiler) Report(complete bool) *Report {
	p.mu.Lock("profile")
	defer p.mu.Unlock()
	var rows []Row
	for key, row := range p.rows {
		rows = append(rows, Row{key.kind, p.lines.Of(key.at), key.variable, row.Calls, row.Time, row.Bytes})
	}
	r := &Report{Header: Header, Complete: complete, Peak: maps.Clone(p.peak)}
	r.setRows(rows)
	return r
}
