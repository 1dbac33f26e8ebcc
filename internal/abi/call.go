// Package abi decodes what compiled OpenMP programs pass to libomptarget: image
// descriptors, entry tables, map arrays and source locations. All of it is C
// memory that stays valid for the length of the call.
package abi

import (
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/raw"
)

// Maps is the parallel arrays that describe a construct's list items. Bases are
// often small integers or device addresses, so nothing here is a Go pointer.
type Maps struct {
	Count                       int64
	Bases, Begins, Sizes, Types uintptr
	Names, Mappers              uintptr // each may be 0
}

// A Component is one row that a mapper pushed.
type Component struct {
	Base, Begin uintptr
	Size, Type  uint64
	Name        uintptr
}

// Columns returns the arrays that every directive has.
func (m *Maps) Columns() (bases, begins []uintptr, sizes, types []uint64) {
	n := int(m.Count)
	return raw.Slice[uintptr](m.Bases, n), raw.Slice[uintptr](m.Begins, n), raw.Slice[uint64](m.Sizes, n), raw.Slice[uint64](m.Types, n)
}

// Row returns one element of each of the Columns.
func (m *Maps) Row(i int) (base, begin, size, bits uint64) {
	at := uintptr(i) * 8
	return *raw.Pointer[uint64](m.Bases + at), *raw.Pointer[uint64](m.Begins + at), *raw.Pointer[uint64](m.Sizes + at), *raw.Pointer[uint64](m.Types + at)
}

// Name returns the address of row i's map name, or 0.
func (m *Maps) Name(i int) uintptr { return optional(m.Names, i) }

// HasMapper reports whether row i has a user-defined mapper.
func (m *Maps) HasMapper(i int) bool { return optional(m.Mappers, i) != 0 }

func optional(column uintptr, i int) uintptr {
	if column == 0 {
		return 0
	}
	return *raw.Pointer[uintptr](column + uintptr(i)*8)
}

// PlaceOf returns the address of row i's base, which no other directive in progress shares.
func (m *Maps) PlaceOf(i int) uintptr { return m.Bases + uintptr(i)*8 }

// Call is one directive as the C shim hands it over. It mirrors struct
// ferry_call in cmd/libomptarget/shim.h.
type Call struct {
	Thread    uint64  // numbers the calling thread from 0
	Ident     uintptr // the directive's location, or 0
	Caller    uintptr // the entry point's return address
	Device    int64   // with the default already resolved
	Directive Directive
	Nowait    uint32
	Depth     uint64 // the thread's regions whose kernels are running
	// Shortcut is 0, or what the thread's last call at that depth left here. It spares a chain of six loads.
	Shortcut uintptr
	Maps     Maps
	// Deferral, if not 0, is a nowait directive that may end after the call.
	Deferral uintptr
	MetAt    uintptr // see Caller

	// The shim has run the mappers. Row i's components end at ComponentEnds[i].
	Components, ComponentEnds uintptr

	// For a target region.
	RegionID uintptr
	Trips    uint64
	Shape    Shape

	// If the shim is to run the kernel, it finds these set.
	Entry         uintptr
	Traits        Traits
	TakesPointers bool    // see clang.Launch.HostTakesPointers
	Args          uintptr // room for one word per row, and for one more on each side
	ArgCount      uint64
	// If Latch is not 0, swapping the word there from Latched to 0 ends the region, and Finish is only for a swap that fails.
	Latch   uintptr
	Latched uint64
}

// A Caller is where a routine was called. It lies in the frame of the entry point, and mirrors struct ferry_caller.
type Caller struct {
	Address uintptr // the entry point's return address
	MetAt   uintptr // if not 0, the work was deferred, and this stands for the stack at which it was met
}

// DropRuntimeRow leaves out the row that only holds the place of the runtime's argument.
func (c *Call) DropRuntimeRow(launch *clang.Launch) {
	if launch.RuntimeArgument == clang.Last && c.Maps.Count > 0 {
		c.Maps.Count--
	}
}

// RoomForArguments returns an empty list in the place where the shim finds a kernel's own arguments.
func (c *Call) RoomForArguments() []uint64 { return raw.Slice[uint64](c.Args, int(c.Maps.Count))[:0] }

// SetArguments completes the call of a host device's kernel, whose own arguments are
// the first count at Args. Such a kernel has no use for the runtime's.
func (c *Call) SetArguments(count int, launch *clang.Launch) {
	c.ArgCount, c.TakesPointers = uint64(count), launch.HostTakesPointers
	switch launch.RuntimeArgument {
	case clang.First:
		c.Args, c.ArgCount = c.Args-8, c.ArgCount+1
		*raw.Pointer[uint64](c.Args) = clang.NoEnvironment
	case clang.Last:
		raw.Slice[uint64](c.Args, count+1)[count] = clang.NoEnvironment
		c.ArgCount++
	}
}

// Shape is what a region's clauses ask of its launch. A size of 0 is unspecified.
type Shape struct {
	Teams, Threads       [3]uint32
	SharedBytes, Version uint32
	Flags                uint32 // but for nowait
}

// Fallback returns the one among the flags.
func (s *Shape) Fallback() clang.Fallback {
	const shift, mask = 2, 3
	return clang.Fallback(s.Flags >> shift & mask)
}

// NoTeams is Teams[0] for a region without a teams construct.
const NoTeams = 1<<32 - 1

// Traits tells the kernels' runtime what a host device's kernel is like. Most hold of its whole image.
type Traits uint32

// The traits.
const (
	UsesOpenMP       Traits = 1 << iota // it calls that runtime
	NeedsLibomp                         // and more than that has
	GPUStyle                            // flang built it, and each team enters it
	OneLoop                             // such a kernel is a single combined construct
	CallsHostLibrary                    // it calls host code that may use the host's libomp
	// kernelrt.h has those that only C looks at.
)

// An Interop holds the native handles of a device. It mirrors struct ferry_interop.
type Interop struct {
	Device, Runtime, Vendor                 int64
	Platform, NativeDevice, Context, Stream uintptr
	Handle                                  uint64
}

// Directive is the kind of a Call.
type Directive uint32

// The directives.
const (
	DataBegin Directive = iota
	DataEnd
	DataUpdate
	Target
)

// ComponentsOf returns what row i's mapper pushed.
func (c *Call) ComponentsOf(i int) []Component {
	ends := raw.Slice[uint64](c.ComponentEnds, i+1)
	all := raw.Slice[Component](c.Components, int(ends[i]))
	if i == 0 {
		return all
	}
	return all[ends[i-1]:]
}
