package omp

import (
	"unsafe"

	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/event"
)

// startStacks gives sites their stacks if a tool reports them. The shim has decided the same.
func (r *Runtime) startStacks() {
	r.keepsStacks = r.shim.Getenv(settings.CheckDir) != "" || r.shim.Getenv(settings.ProfileDir) != ""
	event.UseLoader(func(address uintptr) event.Loaded {
		file := r.shim.FileAt(address)
		return event.Loaded{Extent: file.Extent, Name: file.Path}
	})
}

// StackHere returns what stands for the caller's stack in an abi.Caller. Package event keeps each stack for good.
func (r *Runtime) StackHere(caller Caller) uintptr { return uintptr(unsafe.Pointer(r.stackOf(caller))) }

func (r *Runtime) stackOf(caller Caller) *event.Stack {
	if caller.MetAt != 0 {
		return raw.Pointer[event.Stack](caller.MetAt)
	}
	return r.thread(caller.Thread).stacks.Current(caller.Frame, caller.Address, r.shim.Unwind)
}
