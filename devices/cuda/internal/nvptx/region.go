package nvptx

import (
	"encoding/binary"
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/platform"
)

// Needs is the memory that one launch takes, apart from its arguments.
type Needs struct {
	SharedBytes uint32 // dynamic, of each block
	// These are blocks of device memory: the launch environment, the buffer in which
	// teams reduce, and the teams' memory if that does not fit in their blocks.
	EnvironmentBytes, ReductionBytes, FallbackBytes uint64

	teamBytes uint32
	fallback  clang.Fallback // Abort if none was taken
}

// The sizes of a launch environment, without and with the description of team memory.
const shortEnvironment, longEnvironment = 16, 32

// Needs works out a launch in the given grid, for which the region asks for team memory.
func (e *Environment) Needs(region *platform.Region, grid [3]uint32, asked uint32, limits Limits, s *Settings) (n Needs, _ error) {
	places := uint64(max(e.ReductionLength, 0))
	if region.Launch.ReducesByTeam {
		places = uint64(grid[0])
	}
	if region.Launch.RuntimeArgument != clang.Absent {
		n.ReductionBytes = uint64(max(e.ReductionSize, 0)) * places
	}
	if !region.Launch.DescribesTeamMemory {
		if n.SharedBytes = max(asked, s.SharedBytes); n.ReductionBytes > 0 {
			n.EnvironmentBytes = shortEnvironment
		}
		return n, nil
	}

	if n.ReductionBytes > 0 || asked > 0 {
		n.EnvironmentBytes = longEnvironment
	}
	switch {
	case asked <= limits.DynamicShared:
		n.SharedBytes, n.teamBytes = asked, asked
	case region.Fallback == clang.NullMemory:
		n.fallback = clang.NullMemory
	case region.Fallback == clang.DeviceMemory:
		// More teams than this would need more memory than any device has.
		teams := min(min(uint64(grid[0])*uint64(grid[1]), 1<<32)*uint64(grid[2]), 1<<32)
		n.fallback, n.teamBytes, n.FallbackBytes = clang.DeviceMemory, asked, teams*uint64(asked)
	default:
		return n, fmt.Errorf("its teams ask for %d bytes of dynamic memory each, and have room for %d: "+
			"ask for less, or for dyn_groupprivate(fallback(default_mem): ...)", asked, limits.DynamicShared)
	}
	return n, nil
}

// Environment returns the launch environment. The counters in it start at 0.
func (n *Needs) Environment(reduction, fallback devices.Addr) []byte {
	environment := make([]byte, n.EnvironmentBytes)
	if n.EnvironmentBytes == shortEnvironment {
		binary.LittleEndian.PutUint64(environment[8:], uint64(reduction))
		return environment
	}
	binary.LittleEndian.PutUint64(environment[0:], uint64(reduction))
	binary.LittleEndian.PutUint64(environment[8:], uint64(fallback))
	binary.LittleEndian.PutUint32(environment[20:], n.teamBytes)
	environment[24] = byte(n.fallback)
	return environment
}
