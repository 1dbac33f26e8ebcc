package nvptx

import (
	"cmp"
	"math/bits"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
)

// An Environment is the start of a kernel's record in its image. A limit of 0 or less is unset.
type Environment struct {
	_, _                           uint8
	Mode                           Mode
	_                              uint8
	MinThreads, MaxThreads         int32
	MinTeams, MaxTeams             int32
	ReductionSize, ReductionLength int32 // the length is not there if teams each have a place
}

// Mode says how a kernel uses the threads of a block.
type Mode uint8

// The modes. A generic kernel that was converted runs as SPMD, but keeps one team for each trip.
const (
	Bare      Mode = 0
	Generic   Mode = 1 // one thread runs the team's serial code, in a warp of its own
	SPMD      Mode = 2
	Converted Mode = 3
	NoLoop    Mode = 6 // each thread runs one trip
)

// Settings is what the program and its user tell an image. A zero is unset.
type Settings struct {
	Number, Count int // of OpenMP devices
	Indirect      []platform.Indirect

	MaxTeams, MaxThreads uint32
	LowTripThreads       uint32 // the smallest team that a short loop gets
	BlockPerTrip         bool   // a long loop gets as many teams as it can use
	StackBytes           uint64
	HeapBytes            uint64
	SharedBytes, Debug   uint32
}

// Limits bounds one kernel's launches on one device.
type Limits struct {
	Teams, Threads, Warp uint32
	DynamicShared        uint32 // what the kernel's static shared memory leaves of a block's usual share
}

// These are LLVM's. Programs are tuned for them, and the results of their reductions depend on them.
const (
	defaultThreads = 128
	defaultTeams   = 3200
	lowTripThreads = 32
)

// Geometry returns the grid and the block for a launch.
func (e *Environment) Geometry(launch *devices.Launch, limits Limits, s *Settings) (grid, block [3]uint32) {
	if e.Mode == Bare {
		for i := range grid {
			grid[i], block[i] = max(launch.Teams[i], 1), max(launch.Threads[i], 1)
		}
		return grid, block
	}
	threads := uint64(launch.Threads[0])
	if threads == 0 {
		threads = uint64(max(e.MinThreads, defaultThreads))
	} else if e.Mode == Generic {
		threads += uint64(limits.Warp)
	}
	threads = uint64(lowered(lowered(lowered(limits.Threads, s.MaxThreads), uint32(max(e.MaxThreads, 0))), uint32(min(threads, 1<<31))))

	teams := uint64(launch.Teams[0])
	if e.Mode == NoLoop {
		teams = ceil(max(launch.Trips, 1), threads)
	} else if teams == 0 {
		teams, threads = e.share(launch, threads, s)
	}
	if e.Mode != NoLoop {
		limits.Teams = lowered(limits.Teams, s.MaxTeams)
	}
	return [3]uint32{uint32(min(teams, uint64(limits.Teams))), 1, 1}, [3]uint32{uint32(threads), 1, 1}
}

// WithClauses completes a launch that comes from no compiled code, with what the image records of the region's clauses.
// Each block would run all of a region that has no teams construct, so that gets one.
func (e *Environment) WithClauses(launch devices.Launch) *devices.Launch {
	if e.MinTeams < 0 || e.MaxTeams == 1 {
		launch.Teams[0] = 1
	}
	launch.Teams[0] = cmp.Or(launch.Teams[0], uint32(max(e.MaxTeams, 0)))
	launch.Threads[0] = cmp.Or(launch.Threads[0], uint32(max(e.MaxThreads, 0)))
	return &launch
}

// share divides a loop among teams. A short one gets smaller teams, so that it gets more of them.
func (e *Environment) share(launch *devices.Launch, threads uint64, s *Settings) (teams, _ uint64) {
	if teams = launch.Trips; teams == 0 {
		return defaultTeams, threads
	}
	if e.Mode == SPMD {
		fewest := min(threads, uint64(cmp.Or(s.LowTripThreads, lowTripThreads)))
		switch {
		case launch.Threads[0] > 0 || launch.Trips >= defaultTeams*threads:
		case launch.Trips >= defaultTeams*fewest:
			threads = min(threads, 1<<bits.Len64(ceil(launch.Trips, defaultTeams)-1))
		default:
			threads = fewest
		}
		teams = ceil(launch.Trips, threads)
	}
	if !s.BlockPerTrip {
		teams = min(teams, defaultTeams)
	}
	return teams, threads
}

func ceil(n, divisor uint64) uint64 { return (n-1)/divisor + 1 }

// lowered returns the lesser of a limit and another, if that is set.
func lowered(limit, other uint32) uint32 {
	if other == 0 {
		return limit
	}
	return min(limit, other)
}
