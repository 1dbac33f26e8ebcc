package profile

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/ferry/ferry/internal/tools/event"
)

// Report returns what has been seen so far.
func (p *Profiler) Report(complete bool) *Report {
	r := &Report{Header: Header, Complete: complete}
	places := p.snapshot(r)
	p.naming.Lock("profile's lines") // reading debugging information must not hold up the program
	defer p.naming.Unlock()
	for _, at := range places {
		line, stack := p.lines.Of(at.at), r.addStack(p.lines.Frames(at.stack))
		for _, t := range at.tallies {
			row := Row{Kind: t.kind, At: line, Stack: stack, Variable: t.name, Sums: t.Sums}
			if t.kind == directive || t.kind == kernel {
				row.Variable, row.Kernel = "", event.KernelName(t.name)
			}
			r.addRow(row)
		}
	}
	r.Sort()
	return r
}

// snapshot fills in all of a report but its rows, and returns copies of the places.
func (p *Profiler) snapshot(r *Report) (places []place) {
	p.mu.Lock("profile")
	defer p.mu.Unlock()
	now, parts := p.clock.advance(p.clock.wall(), len(p.visits)), p.parts
	for _, v := range p.visits {
		parts[v.part()] += now.minus(v.mark).shared
	}
	began := p.options.Began.UnixNano()
	r.Peak, r.Forgettings = map[int]uint64{}, p.judge.forgettings
	for device, use := range p.judge.devices {
		if use.peak > 0 {
			r.Peak[device] = use.peak
		}
	}
	r.Processes = []Process{{
		Program: programName(), PID: os.Getpid(), Began: began, Overlapped: p.overlapped,
		Times:    Times{Elapsed: now.wall, Kernels: parts[inKernel], Transfers: parts[inTransfer], Runtime: parts[inRuntime], Profiler: parts[inProfiler]},
		Activity: Activity{Began: began, Step: p.chart.step, Events: p.events, Lanes: p.chart.export(), Tracks: p.trackCount},
	}}
	for key, at := range p.places {
		places = append(places, place{placeKey: key, tallies: slices.Clone(at.tallies)})
	}
	return places
}

func programName() string {
	if len(os.Args) == 0 {
		return "program"
	}
	return filepath.Base(os.Args[0])
}
