// Package labels lends a goroutine the profiler labels of a context. runtime/pprof can set
// labels but not read them, and the goroutine may be the program's, with labels of its own.
package labels

import (
	"context"
	"runtime/pprof"
	"unsafe"
)

// Go promises to keep these two: see go.dev/issue/67401.

//go:linkname current runtime/pprof.runtime_getProfLabel
func current() unsafe.Pointer

//go:linkname set runtime/pprof.runtime_setProfLabel
func set(labels unsafe.Pointer)

// Saved is a set of labels. The zero Saved stands for whichever a goroutine has.
type Saved struct {
	labels unsafe.Pointer
	isSet  bool
}

// Save returns the goroutine's labels, which any goroutine may then take on.
func Save() Saved { return Saved{current(), true} }

// Adopt gives the goroutine the labels of ctx, or none.
func Adopt(ctx context.Context) Saved {
	saved := Save()
	pprof.SetGoroutineLabels(ctx)
	return saved
}

// AdoptIfAny is Adopt for a goroutine that does its own work, and so keeps its labels if ctx has none.
func AdoptIfAny(ctx context.Context) Saved {
	hasAny := false
	pprof.ForLabels(ctx, func(_, _ string) bool {
		hasAny = true
		return false
	})
	if hasAny {
		return Adopt(ctx)
	}
	return Saved{}
}

// Restore gives the goroutine those labels.
func (s Saved) Restore() {
	if s.isSet {
		set(s.labels)
	}
}
