package profile

import "slices"

// An Activity is the course of one process, in a size that does not grow with the run.
type Activity struct {
	Began  int64  `json:"began"` // of the first step, in nanoseconds since 1970
	Step   uint64 `json:"step"`
	Events uint64 `json:"events"`
	// The first lane has the shares of the whole process. The others are its first tracks, of Tracks in all.
	Lanes  []Lane `json:"lanes"`
	Tracks int    `json:"tracks"`
}

// A Lane says how much of each step went to what, from 0 to Full. Waste is also in Transfers or Runtime.
type Lane struct {
	Name      string `json:"name"`
	Kernels   []byte `json:"kernels"`
	Transfers []byte `json:"transfers"`
	Runtime   []byte `json:"runtime"`
	Profiler  []byte `json:"profiler"`
	Waste     []byte `json:"waste"`
}

// Full stands for the whole of a step.
const Full = 255

// A chart has about a step for each pixel of a page.
const maxSteps, maxTrackLanes = 1024, 16

// A chart collects an Activity. Its step doubles whenever the run outgrows it.
type chart struct {
	step  uint64
	lanes []*lane
}

type lane struct {
	name   string
	thread int
	steps  [maxSteps][partCount]uint64
}

func newChart() chart { return chart{step: 1 << 10, lanes: []*lane{{name: "process", thread: -1}}} }

// newLane returns nil if there are enough.
func (c *chart) newLane(name string, thread int) *lane {
	if len(c.lanes) > maxTrackLanes {
		return nil
	}
	l := &lane{name: name, thread: thread}
	c.lanes = append(c.lanes, l)
	slices.SortStableFunc(c.lanes, func(a, b *lane) int { return a.thread - b.thread })
	return l
}

// add charts an interval of a track, whose lane may be nil.
func (c *chart) add(own *lane, p part, i interval) {
	for i.to.wall >= maxSteps*c.step {
		c.coarsen()
	}
	length := i.length()
	for at, step := i.from.wall, i.from.wall/c.step; at < i.to.wall; step++ {
		piece := min(i.to.wall, (step+1)*c.step) - at
		c.lanes[0].steps[step][p] += uint64(float64(piece) * float64(length.shared) / float64(length.wall))
		if at += piece; own != nil {
			own.steps[step][p] += piece
		}
	}
}

func (c *chart) coarsen() {
	c.step *= 2
	for _, l := range c.lanes {
		for step, times := range &l.steps {
			l.steps[step] = [partCount]uint64{}
			for p, time := range times {
				l.steps[step/2][p] += time
			}
		}
	}
}

func (c *chart) export() (lanes []Lane) {
	for _, l := range c.lanes {
		series := func(p part) []byte {
			levels, used := make([]byte, maxSteps), 0
			for step := range levels {
				if time := l.steps[step][p]; time > 0 {
					levels[step], used = byte(min(Full, max(1, (time*Full+c.step/2)/c.step))), step+1
				}
			}
			return slices.Clip(levels[:used])
		}
		lanes = append(lanes, Lane{l.name, series(inKernel), series(inTransfer), series(inRuntime), series(inProfiler), series(inWaste)})
	}
	return lanes
}
