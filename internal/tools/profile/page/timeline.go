package page

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/tools/profile"
	"github.com/ferry/ferry/internal/tools/report/units"
)

// A timeline has the lanes of some processes, on one axis.
type timeline struct {
	Ticks   []tick
	Lanes   []lane
	Caption string
}

type tick struct {
	At    profile.Share
	Label string
}

// A lane is drawn in its own steps. Its view box puts them on the common axis.
type lane struct {
	Name                                         string
	IsTrack                                      bool
	Left, Width                                  float64 // of the axis
	Born, Life                                   float64 // of the process
	Kernels, Transfers, Runtime, Profiler, Waste string  // paths, of which each of the first four lies in front of the next
}

// maxLanes keeps a page to a few megabytes.
const maxLanes = 64

func timelineOf(processes []profile.Process) *timeline {
	if len(processes) == 0 {
		return nil
	}
	shown := processes[:min(len(processes), maxLanes)]
	origin := slices.MinFunc(shown, func(a, b profile.Process) int { return cmp.Compare(a.Began, b.Began) }).Began
	length, lanes := 1.0, 0
	for _, p := range shown {
		length, lanes = max(length, float64(p.Began-origin)+float64(p.Elapsed)), lanes+len(p.Activity.Lanes)
	}
	t := &timeline{Ticks: ticksFor(length)}
	var events, longestStep uint64
	var tracksLeftOut int
	for _, p := range shown {
		a := p.Activity
		drawn := a.Lanes
		if a.Tracks <= 1 || lanes > maxLanes {
			drawn = drawn[:min(len(drawn), 1)] // the process's own
		}
		if events, longestStep = events+a.Events, max(longestStep, a.Step); a.Tracks > 1 {
			tracksLeftOut += a.Tracks - (len(drawn) - 1)
		}
		for i, from := range drawn {
			step := float64(max(a.Step, 1))
			l := laneOf(from)
			l.Left, l.Width, l.Born, l.Life = float64(origin-a.Began)/step, length/step, float64(p.Began-a.Began)/step, float64(p.Elapsed)/step
			if l.IsTrack = i > 0; i == 0 {
				l.Name = nameOf(p)
			}
			t.Lanes = append(t.Lanes, l)
		}
	}
	t.Caption = fmt.Sprintf("%d events, summed in steps of up to %s. A colour's height is its share of the step.", events, units.Time(longestStep))
	if len(shown) < len(processes) {
		t.Caption += fmt.Sprintf(" These are the first %d of %d processes.", len(shown), len(processes))
	}
	if tracksLeftOut > 0 {
		t.Caption += fmt.Sprintf(" %d lanes of threads are shown only within those of their processes.", tracksLeftOut)
	}
	return t
}

// ticksFor returns three to seven round times.
func ticksFor(length float64) (ticks []tick) {
	gap := math.Pow(10, math.Floor(math.Log10(length/7)))
	for _, factor := range []float64{2, 2.5, 2} {
		if length/gap > 7 {
			gap *= factor
		}
	}
	for at := 0.0; at < length*0.93; at += gap { // the last label needs room
		ticks = append(ticks, tick{profile.Share(100 * at / length), units.Time(at)})
	}
	ticks[0].Label = "0"
	return ticks
}

func laneOf(l profile.Lane) lane {
	return lane{
		Name: l.Name, Waste: outline(l.Waste),
		Kernels: outline(l.Kernels), Transfers: outline(l.Kernels, l.Transfers), Runtime: outline(l.Kernels, l.Transfers, l.Runtime),
		Profiler: outline(l.Kernels, l.Transfers, l.Runtime, l.Profiler),
	}
}

// outline returns the SVG path around the sum of some series, which rises from y = 0.
func outline(series ...[]byte) string {
	var levels []int
	for _, s := range series {
		for step, level := range s {
			if step == len(levels) {
				levels = append(levels, 0)
			}
			levels[step] = min(profile.Full, levels[step]+int(level))
		}
	}
	var path strings.Builder
	path.WriteString("M0 0")
	last := 0
	for step, level := range append(levels, 0) {
		if level != last {
			fmt.Fprintf(&path, "H%dV%d", step, -level)
		}
		last = level
	}
	return path.String()
}
