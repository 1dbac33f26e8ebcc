// Package event is the one source of what observers learn of the runtime's work.
// Without an observer no event is made, and each place that would make one costs a test of a pointer.
package event

import (
	"slices"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/mapping"
)

// An Observer is told of work as it starts, on the goroutine that does it. The
// function that it returns, unless nil, is called when the work has ended.
// Whoever needs the same mapping meanwhile waits for both, as for the work itself.
type Observer interface {
	Observe(e *Event) (ended func())
}

// Action is what the program asked for at a Site.
type Action uint8

// The actions. The first four are those of mapping.Directive.
const (
	Enter Action = iota
	Exit
	Update
	Region
	Routine // a call such as omp_target_alloc, or the runtime's own housekeeping
)

// A Site is one execution of a directive or a routine.
type Site struct {
	Observers []Observer

	Action   Action
	Routine  string
	Location abi.Location
	Caller   uintptr // the return address in the program, or 0
	Stack    *Stack  // nil unless an observer needs it
	Nowait   bool
	Driver   string  // that launches a compiled program's region
	Entry    uintptr // of its kernel, if that is host code
	Thread   int

	Device, Host int // their numbers
	Info         devices.Info
	Table        *mapping.Table

	Items   []Item // as they were when Mapped
	Unified bool

	Tool   any // belongs to the OMPT observer
	Visit  any // belongs to the profiler
	timing timing
}

// Kind says what an Event stands for.
type Kind uint8

// The kinds of event, with the fields that each one sets.
const (
	Directive    Kind = iota // Items as written; spans all else at its Site
	Mapped                   // Items: an Enter or a Region has its data, or an Exit or an Update has found it
	Unmapped                 // Items: the counts are taken, and nothing is copied back yet
	Allocate                 // Name, Host if it is for a map, Size; Device when it has ended
	Free                     // as Allocate
	Upload                   // Name, Host, Device, Size; Entry if it is for a map
	Download                 // as Upload
	Attach                   // Name, Host, Device, Size, Entry: one word of a pointer has been given its device value
	Copy                     // Device, Size, Source, SourceDevice
	Fill                     // Device, Size
	Kernel                   // Name, Launch
	Associate                // Host, Device, Size
	Disassociate             // as Associate
	Load                     // Host: the image
	Unload                   // as Load
	Accessible               // Host: the program has been told that the device can use that in place
	DeviceStart
	DeviceStop
)

// An Event is one piece of work.
type Event struct {
	Site *Site
	Kind Kind
	Name string

	Host   mapping.Range
	Device devices.Addr
	Size   uint64
	Entry  *mapping.Entry

	IsExact bool   // an observer of Allocate sets this to have the block end where the data does
	Padding uint64 // the bytes of the block that come before Device

	Source       devices.Addr
	SourceDevice int
	Launch       *devices.Launch
	Items        []Item

	Err error // when it has ended
}

// An Item is one list item, or one component that a mapper made of it.
type Item struct {
	Name string
	Base mapping.HostAddr
	Host mapping.Range
	Type mapping.Type

	Entry     *mapping.Entry // nil if nothing is mapped there
	State     mapping.State
	New, Last bool // this directive began or ended the mapping
}

// Begin reports that e starts, and returns the function that reports its end.
func (s *Site) Begin(e *Event) (end func(error)) {
	e.Site = s
	if t := s.timer(); t != nil {
		return s.beginTimed(t, e)
	}
	var ends []func()
	for _, observer := range s.Observers {
		if ended := observer.Observe(e); ended != nil {
			ends = append(ends, ended)
		}
	}
	return func(err error) {
		e.Err = err
		for _, ended := range slices.Backward(ends) {
			ended()
		}
	}
}

// During reports work as e. On a nil Site it only does the work.
func (s *Site) During(e *Event, work func() error) error {
	if s == nil {
		return work()
	}
	end := s.Begin(e)
	err := work()
	end(err)
	return err
}

// Note reports something that takes no time. It does nothing on a nil Site.
func (s *Site) Note(e *Event) {
	if s != nil {
		s.Begin(e)(nil)
	}
}
