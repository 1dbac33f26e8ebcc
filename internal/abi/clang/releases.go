// Package clang holds all that differs between the compiler versions whose programs ferry runs.
package clang

import "fmt"

// A Release is one major version of clang. Programs do not name theirs, so each
// part of the ABI is told by the version number that comes with that part. Entry
// tables, whose layout changed with clang 20, describe themselves.
type Release struct {
	Major  int
	Soname string // scripts/build-library makes a link for each

	Wrapper uint32 // the version in the header before each image
	// SectionsInBytes says that a strided section's offsets count bytes, and not elements.
	SectionsInBytes bool

	Launch Launch
}

// Releases has a row for each version, oldest first.
var Releases = []Release{
	{Major: 18, Soname: "libomptarget.so.18.1", Wrapper: 1, Launch: Launch{Version: 2, RuntimeArgument: First}},
	{Major: 19, Soname: "libomptarget.so.19.1", Wrapper: 1, Launch: Launch{Version: 3, RuntimeArgument: First}},
	{Major: 20, Soname: "libomptarget.so.20.1", Wrapper: 1, Launch: Launch{Version: 3, RuntimeArgument: First}},
	{Major: 21, Soname: "libomptarget.so.21.1", Wrapper: 1, Launch: Launch{Version: 3, RuntimeArgument: First}},
	{Major: 22, Soname: "libomptarget.so.22.1", Wrapper: 1, Launch: Launch{Version: 3, RuntimeArgument: First}},
	{
		Major: 23, Soname: "libomptarget.so.23.1", Wrapper: 2, SectionsInBytes: true,
		Launch: Launch{Version: 5, RuntimeArgument: Last, HostTakesPointers: true, ReducesByTeam: true, DescribesTeamMemory: true},
	},
}

// Launch is how a release's kernels are called.
type Launch struct {
	Version         uint32 // as the compiler passes it to __tgt_target_kernel
	RuntimeArgument Position
	// HostTakesPointers says that a host device's kernel has one parameter: an array of pointers to its arguments.
	HostTakesPointers bool
	// ReducesByTeam says that a GPU's reduction buffer has a place for each team, and not a length that the image gives.
	ReducesByTeam bool
	// DescribesTeamMemory says that a GPU's launch environment tells the kernel of its
	// dynamic team memory, for which a region may name a fallback.
	DescribesTeamMemory bool
}

// Position says where a kernel takes the argument that the runtime supplies.
type Position uint8

// The positions. For Last, the directive ends with a row that holds its place.
const (
	Absent Position = iota
	First
	Last
)

// NoEnvironment is the runtime's argument to a kernel that needs nothing of it.
const NoEnvironment = 1<<64 - 1

// Fallback says what a region gets when its dynamic team memory does not fit.
type Fallback uint8

// The fallbacks, as launches and launch environments number them.
const (
	Abort Fallback = iota
	NullMemory
	DeviceMemory
)

// oldEntryPoints is the launch of __tgt_target and its kin, which came before these versions.
var oldEntryPoints = Launch{Version: 1, RuntimeArgument: Absent}

// launches is indexed by version, as every region looks here.
var launches = func() (all [32]*Launch) {
	all[oldEntryPoints.Version] = &oldEntryPoints
	for i := range Releases {
		all[Releases[i].Launch.Version] = &Releases[i].Launch
	}
	return all
}()

// LaunchOf returns the launch that has the given version, or nil.
func LaunchOf(version uint32) *Launch {
	if version >= uint32(len(launches)) {
		return nil
	}
	return launches[version]
}

// LaunchVersions has a bit set for each version that LaunchOf knows.
func LaunchVersions() (set uint32) {
	for version, launch := range launches {
		if launch != nil {
			set |= 1 << version
		}
	}
	return set
}

// Known names the releases, for messages.
func Known() string {
	return fmt.Sprintf("clang %d to %d", Releases[0].Major, Releases[len(Releases)-1].Major)
}

// Unknown returns the refusal of a program that shows itself to be of another release.
func Unknown(format string, args ...any) error {
	return fmt.Errorf("%s, so it comes from a compiler that ferry does not know: ferry runs programs from %s",
		fmt.Sprintf(format, args...), Known())
}
