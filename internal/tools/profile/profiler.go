// Package profile times the runtime's work by directive and variable, and finds the work that was wasted.
package profile

import (
	"time"

	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
)

// Options say what a Profiler is for.
type Options struct {
	Began      time.Time // the run
	FindsWaste bool
	IsExact    bool      // it never judges a transfer by a sample
	Timeline   *Timeline // may be nil
}

// A Profiler is an event.Timer. Its memory grows with the program's text, not with its run.
type Profiler struct {
	options Options

	// mu puts the readings of the clock in one order. It is not held while a transfer's bytes are read.
	mu         probe.Mutex
	clock      clock
	visits     []*visit
	overlapped bool
	parts      [partCount]uint64 // of the shared time
	events     uint64
	places     map[placeKey]*place
	tracks     [][]*track // by thread
	trackCount int
	chart      chart
	judge      judge

	naming probe.Mutex
	lines  event.Lines
}

// A place is a directive or a call, as one call path reaches it.
type place struct {
	placeKey
	tallies []tally
	last    int // see add
	next    *place
}

type tally struct {
	label
	Sums
}

type placeKey struct {
	at    event.Place
	stack *event.Stack
}

// A label is a kind of work, and its variable or its kernel's symbol.
type label struct{ kind, name string }

// New returns a profiler that has seen nothing.
func New(options Options) *Profiler {
	p := &Profiler{
		options: options, clock: clock{wall: func() uint64 { return uint64(time.Since(options.Began)) }}, chart: newChart(),
		places: map[placeKey]*place{},
	}
	p.judge = judge{isExact: options.IsExact, ranges: map[rangeKey]*history{}, blame: p.blame}
	return p
}

var kinds = [...]string{
	event.Directive: directive, event.Kernel: kernel, event.Upload: upload, event.Download: download,
	event.Allocate: allocate, event.Free: free, event.Copy: onDevice, event.Fill: onDevice, event.Load: load,
}

// Observe implements event.Observer.
func (p *Profiler) Observe(e *event.Event) (ended func()) {
	if !isTimed(e.Kind) {
		return nil
	}
	p.Start(e)
	return func() { p.Stop(e.Site, e.Err) }
}

func isTimed(kind event.Kind) bool { return int(kind) < len(kinds) && kinds[kind] != "" }

// Start implements event.Timer.
func (p *Profiler) Start(e *event.Event) {
	arrived := p.clock.wall() // waiting for the lock is no part of the work
	p.mu.Lock("profile")
	defer p.mu.Unlock()
	v, _ := e.Site.Visit.(*visit)
	switch {
	case v == nil:
		v = p.enter(e.Site, arrived)
	case v.isCutShort:
		return
	case v.part() == inTransfer && partOf(e.Kind) == inTransfer:
		v.open = append(v.open, work{Event: *e}) // the device is busy with the others meanwhile
		return
	default:
		p.spend(v, v.part(), arrived)
	}
	if device, reads := deviceRead(e); reads {
		p.judge.use(device).running++
	} else if p.options.FindsWaste && e.Entry != nil && (e.Kind == event.Free || e.Kind == event.Upload) {
		p.lookAtDevice(v, e)
	}
	if !v.isCutShort {
		v.open = append(v.open, work{Event: *e, interval: interval{from: v.mark}})
		if spent := p.spend(v, inProfiler, p.clock.wall()); e.Kind != event.Directive {
			v.open[len(v.open)-1].from = spent.to
		}
	}
}

// Stop implements event.Timer.
func (p *Profiler) Stop(site *event.Site, err error) {
	arrived := p.clock.wall()
	p.mu.Lock("profile")
	defer p.mu.Unlock()
	v := site.Visit.(*visit)
	if v.isCutShort {
		return
	}
	ended := p.endInnermost(v, arrived)
	for i := range ended {
		w := &ended[i]
		if device, reads := deviceRead(&w.Event); reads {
			use := p.judge.use(device)
			use.running, use.ended = use.running-1, use.ended+1
		}
		if err == nil || w.Kind == event.Directive || w.Kind == event.Kernel {
			p.count(v, w, true)
		}
		if err == nil && p.options.FindsWaste {
			p.followMemory(v, w)
		}
	}
	if clear(ended); v.isCutShort { // while bytes were read
		return
	}
	if p.spend(v, inProfiler, p.clock.wall()); len(v.open) == 0 {
		p.leave(v)
		site.Visit, v.track.isBusy = nil, false
	}
}

// endInnermost times and removes a visit's innermost work, or all its transfers.
func (p *Profiler) endInnermost(v *visit, at uint64) (ended []work) {
	first, on := len(v.open)-1, v.part()
	for on == inTransfer && first > 0 && partOf(v.open[first-1].Kind) == inTransfer {
		first--
	}
	v.open, ended = v.open[:first], v.open[first:]
	if spent := p.spend(v, on, at); on == inTransfer {
		split(spent, ended)
	} else {
		ended[0].to = spent.to
	}
	return ended
}

// deviceRead returns the device whose memory some work other than a map's may read.
func deviceRead(e *event.Event) (device int, reads bool) {
	if e.Kind == event.Copy {
		return e.SourceDevice, true
	}
	return e.Site.Device, e.Kind == event.Kernel || e.Kind == event.Download && e.Entry == nil
}

// lookAtDevice learns whether a kernel has changed the bytes that are about to go. Only a host device shows that.
func (p *Profiler) lookAtDevice(v *visit, e *event.Event) {
	origin := e.Entry.Origin()
	differsByDesign := e.Entry.HasAttachments() || origin != nil && origin.Layout != nil
	if differsByDesign || e.Kind == event.Upload && e.Entry.State().Stage() == mapping.Filling || !platform.TraitsOf(e.Site.Info).OnHost {
		return
	}
	h := p.judge.historyOf(e, v.place)
	if h.moved != 0 && (e.Kind == event.Upload || !h.device.isIdleSince(h.usesEnded)) {
		h.sawDevice(p.read(raw.Bytes(e.Device, e.Size), h.shared.depth))
	}
}

// read lets go of the lock meanwhile.
func (p *Profiler) read(bytes []byte, d depth) fingerprint {
	p.mu.Unlock()
	defer p.mu.Lock("profile")
	return fingerprintOf(bytes, d)
}

// count adds work that has been timed to its row, and to the timeline.
func (p *Profiler) count(v *visit, w *work, hasEnded bool) {
	if !isTimed(w.Kind) {
		return
	}
	l := label{kinds[w.Kind], w.Name}
	took, size := w.length(), w.Size
	switch w.Kind {
	case event.Directive:
		took, size, l.name = took.minus(v.own), v.bytes, v.kernel
	case event.Kernel:
		v.kernel = w.Name
	case event.Upload, event.Download:
		v.bytes += size
	}
	p.events++
	v.place.add(l, Sums{Calls: 1, Time: took.wall, Elapsed: took.shared, Bytes: size})
	if t := p.options.Timeline; t != nil {
		t.add(v, w, size, p.options.Began, hasEnded)
	}
}

// followMemory keeps the peak, and tells the judge.
func (p *Profiler) followMemory(v *visit, w *work) {
	j, device := &p.judge, p.judge.use(w.Site.Device)
	c := cost{place: v.place, track: v.track, name: w.Name, size: w.Size, interval: w.interval}
	switch {
	case w.Kind == event.Allocate:
		device.bytes += w.Size
		device.peak = max(device.peak, device.bytes)
		if w.Entry != nil || w.Site.Action == event.Routine { // private storage cannot be kept
			j.allocated(j.historyOf(&w.Event, c.place), c)
		}
	case w.Kind == event.Free:
		device.bytes -= min(w.Size, device.bytes)
		if w.Entry != nil {
			j.freed(j.historyOf(&w.Event, c.place), c)
		}
	case w.Entry != nil && (w.Kind == event.Upload || w.Kind == event.Download):
		h := j.historyOf(&w.Event, c.place)
		j.transferred(h, w.Kind, c, p.read(w.Entry.Bytes(w.Host), j.depthFor(h, w.Size)))
	}
}

func (p *Profiler) blame(waste string, c cost) {
	sums := Sums{Calls: 1, Time: c.length().wall, Elapsed: c.length().shared, Bytes: c.size}
	if c.isSampled {
		sums.Sampled = 1
	}
	c.place.add(label{waste, c.name}, sums)
	p.chart.add(c.track.lane, inWaste, c.interval)
}

// placeOf first tries what followed the previous place last time. After a kernel has emptied the caches, a map is slow.
func (p *Profiler) placeOf(site *event.Site, previous *place) *place {
	key := placeKey{site.Place(), site.Stack}
	if previous != nil && previous.next != nil && previous.next.placeKey == key {
		return previous.next
	}
	known := p.places[key]
	if known == nil {
		known = &place{placeKey: key}
		p.places[key] = known
	}
	if previous != nil {
		previous.next = known
	}
	return known
}

// add starts its search after the last tally that it found, as a directive's events come in the same order each time.
func (at *place) add(l label, sums Sums) {
	for range at.tallies {
		if at.last++; at.last == len(at.tallies) {
			at.last = 0
		}
		if t := &at.tallies[at.last]; t.label == l {
			t.add(sums)
			return
		}
	}
	at.last, at.tallies = len(at.tallies), append(at.tallies, tally{l, sums})
}

// CutShort counts the work under way as if it had ended, for a process that is about to.
func (p *Profiler) CutShort() {
	p.mu.Lock("profile")
	defer p.mu.Unlock()
	for len(p.visits) > 0 {
		v := p.visits[0]
		for v.isCutShort = true; len(v.open) > 0; {
			for _, w := range p.endInnermost(v, p.clock.wall()) {
				p.count(v, &w, false)
			}
		}
		p.leave(v)
	}
}
