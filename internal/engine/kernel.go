package engine

import (
	"context"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/ferry/ferry/internal/raw"
)

// A Kernel is a Go function, or a name in an image.
type Kernel struct {
	name  string
	run   func(*Team) error
	image *Image // if run is nil
}

// Func returns a kernel that calls run once for each team.
func Func(name string, run func(team *Team) error) *Kernel { return &Kernel{name: name, run: run} }

// A Team is one of the parallel runs of a Go kernel.
type Team struct {
	ctx          context.Context
	index, count int
	args         []Map
	words        []uint64
}

// Context returns that of the team's operation.
func (t *Team) Context() context.Context { return t.ctx }

// Index returns the team's number, from 0.
func (t *Team) Index() int { return t.index }

// Count returns the number of teams.
func (t *Team) Count() int { return t.count }

// Arg returns a kernel's argument i, and panics if that is no T.
func Arg[T any](team *Team, i int) (arg T) {
	if i < 0 || i >= len(team.args) {
		panic(fmt.Sprintf("ferry: argument %d of a kernel that has %d", i, len(team.args)))
	}
	m, word := &team.args[i], team.words[i]
	if want := reflect.TypeFor[T](); raw.Boxed(&want) != raw.Boxed(&m.Seen) {
		m.mustBe(i, want)
	}
	if m.Form == FormWord {
		copy(bytesOf(&arg), bytesOf(&word))
		return arg
	}
	// A pointer into Go memory, which a kernel gets with unified memory, must come
	// from a real one. Device memory stays in place until the kernel has ended.
	data := m.Pointer
	if word != uint64(uintptr(data)) {
		data = unsafe.Pointer(raw.Pointer[byte](word))
	}
	switch {
	case m.Form == FormValue:
		arg = *(*T)(data)
	case m.Form == FormPointer, m.Form == FormFields, m.Form == FormHandle && m.Details.Handle.root.Form != FormSlice:
		*(*unsafe.Pointer)(unsafe.Pointer(&arg)) = data
	default:
		*(*[]struct{})(unsafe.Pointer(&arg)) = unsafe.Slice((*struct{})(data), m.Count)
	}
	return arg
}

func (m *Map) mustBe(i int, want reflect.Type) {
	if want != m.Seen {
		panic(fmt.Sprintf("ferry: argument %d is a %v, not a %v", i, m.Seen, want))
	}
}
