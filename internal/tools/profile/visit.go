package profile

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/tools/event"
)

// A visit is one directive or routine that is under way. At each moment it is in one part.
type visit struct {
	place *place
	track *track
	index int // in Profiler.visits

	open       []work   // the outermost first
	mark       duration // up to here, its time has been given to a part
	own        duration // what the profiler has taken of it
	bytes      uint64
	kernel     string
	isCutShort bool
}

// A work is an event that has begun.
type work struct {
	event.Event
	interval
}

// A part is something that time goes to.
type part uint8

const (
	inRuntime part = iota
	inKernel
	inTransfer
	inProfiler
	inWaste // which is also in another part
	partCount
)

func partOf(kind event.Kind) part {
	switch kind {
	case event.Kernel:
		return inKernel
	case event.Upload, event.Download, event.Copy, event.Fill:
		return inTransfer
	}
	return inRuntime
}

func (v *visit) part() part {
	if len(v.open) == 0 {
		return inRuntime
	}
	return partOf(v.open[len(v.open)-1].Kind)
}

// split divides the time of transfers that have shared a wait, by their sizes.
func split(batch interval, transfers []work) {
	var total, sofar float64
	for i := range transfers {
		total += float64(transfers[i].Size + 1)
	}
	at := batch.from
	for i := range transfers {
		sofar += float64(transfers[i].Size + 1)
		transfers[i].interval = interval{at, batch.from.plus(batch.length().times(sofar / total))}
		at = transfers[i].to
	}
}

// A track has one visit at a time. A thread gets several when its deferred directives overlap.
type track struct {
	name   string
	lane   *lane
	isBusy bool
	visit  visit
}

func (p *Profiler) takeTrack(thread int) *track {
	for len(p.tracks) <= thread {
		p.tracks = append(p.tracks, nil)
	}
	tracks := p.tracks[thread]
	free := slices.IndexFunc(tracks, func(t *track) bool { return !t.isBusy })
	if free < 0 {
		t := &track{name: fmt.Sprint("thread ", thread)}
		if free = len(tracks); free > 0 {
			t.name += fmt.Sprintf(" (%d)", free+1)
		}
		t.lane, tracks = p.chart.newLane(t.name, thread), append(tracks, t)
		p.tracks[thread] = tracks
		p.trackCount++
	}
	tracks[free].isBusy = true
	return tracks[free]
}

func (p *Profiler) enter(site *event.Site, now uint64) *visit {
	t := p.takeTrack(site.Thread)
	v := &t.visit
	*v = visit{place: p.placeOf(site, v.place), track: t, index: len(p.visits), open: v.open[:0], mark: p.clock.advance(now, len(p.visits))}
	site.Visit, p.visits = v, append(p.visits, v)
	p.overlapped = p.overlapped || len(p.visits) > 1
	return v
}

// leave must follow a reading of the clock.
func (p *Profiler) leave(v *visit) {
	last := len(p.visits) - 1
	p.visits[v.index], p.visits[last].index = p.visits[last], v.index
	p.visits = p.visits[:last]
}

// spend gives a visit's time from its mark to a wall time to a part.
func (p *Profiler) spend(v *visit, on part, until uint64) interval {
	spent := p.clock.since(v.mark, until, len(p.visits))
	v.mark = spent.to
	if p.parts[on] += spent.length().shared; on == inProfiler {
		v.own = v.own.plus(spent.length())
	}
	p.chart.add(v.track.lane, on, spent)
	return spent
}
