//go:build linux && amd64

// Command libomptarget is ferry's drop-in libomptarget.so; make builds it.
//
// The C files are the library's entry points. They do what Go cannot: call
// libomp, mappers and kernels on the program's own thread and stack. Everything
// else goes through the exports here to package omp.
package main

/*
#cgo CFLAGS: -O2 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE
#cgo LDFLAGS: -L${SRCDIR} -ldl
#include "shim.h"

void ferryLocked(uintptr_t handle);
*/
import "C"

import (
	"fmt"
	"runtime/cgo"
	"sync"
	"syscall"
	"unsafe"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/descriptor"
	"github.com/ferry/ferry/internal/guest"
	"github.com/ferry/ferry/internal/guest/stack"
	_ "github.com/ferry/ferry/internal/loaded" // the shim calls its C code
	"github.com/ferry/ferry/internal/omp"
	_ "github.com/ferry/ferry/internal/omp/nowait"  // the shim calls its C code
	_ "github.com/ferry/ferry/internal/omp/streams" // the shim calls its C code
	_ "github.com/ferry/ferry/internal/platform/all"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// The build fails if the two sides disagree on these sizes.
var (
	_ [unsafe.Sizeof(abi.Call{})]byte      = [C.sizeof_struct_ferry_call]byte{}
	_ [unsafe.Sizeof(abi.Component{})]byte = [C.sizeof_struct_ferry_component]byte{}
	_ [unsafe.Sizeof(abi.Rect{})]byte      = [C.sizeof_struct_ferry_rect]byte{}
	_ [unsafe.Sizeof(abi.Interop{})]byte   = [C.sizeof_struct_ferry_interop]byte{}
	_ [unsafe.Sizeof(abi.Caller{})]byte    = [C.sizeof_struct_ferry_caller]byte{}
	_ [unsafe.Sizeof(event.Frame{})]byte   = [C.sizeof_struct_ferry_frame]byte{}
)

var library *omp.Runtime // set by the first ferryBind

func main() {}

var start = sync.OnceFunc(func() {
	guest.Prepare()
	C.ferry_launch_versions = C.uint32_t(clang.LaunchVersions())
	library = omp.New(omp.Shim{
		Getenv: guest.Getenv, Stderr: descriptor.Writer(syscall.Stderr), EndDeferral: endDeferral, WithLoaderLock: withLoaderLock,
		NewThread: guest.AddThread, Signals: signals{}, FileAt: fileAt, Unwind: unwind,
		Go: guest.Go, CallOut: uintptr(C.ferry_call_out), Sanitizer: guest.Sanitizer(),
	})
})

//export ferryBind
func ferryBind() {
	stack.Reserve()
	start()
}

func endDeferral(deferral uintptr, status omp.Status) {
	C.ferry_check(C.int(status))
	C.ferry_end_deferral(raw.Pointer[C.struct_ferry_deferral](deferral))
}

func fileAt(address uintptr) omp.InFile {
	file := C.ferry_file_at(C.uintptr_t(address))
	extent := mapping.Range{Begin: mapping.HostAddr(file.begin), End: mapping.HostAddr(file.end)}
	return omp.InFile{Extent: extent, Segment: uintptr(file.segment), IsWritable: bool(file.is_writable), Path: C.GoString(file.path)}
}

func unwind(frames []event.Frame) int {
	return int(C.ferry_unwind((*C.struct_ferry_frame)(unsafe.Pointer(&frames[0])), C.size_t(len(frames))))
}

func withLoaderLock(work func()) {
	handle := cgo.NewHandle(work)
	defer handle.Delete()
	C.ferry_call_past_go(C.uintptr_t(uintptr(C.ferryLocked)), C.uintptr_t(handle), 0, C.ferry_with_loader_lock) // a tool may hear of an image
}

//export ferryLocked
func ferryLocked(handle C.uintptr_t) { cgo.Handle(handle).Value().(func())() }

//export ferryListTechniques
func ferryListTechniques(readsDependences bool) {
	for _, t := range append(guest.Techniques(), guest.Technique{
		Name: "libomp's dependences are read ahead", IsInForce: readsDependences, Without: "chains of nowait directives are slower",
	}) {
		if t.IsInForce {
			fmt.Printf("  %s\tyes\n", t.Name)
		} else {
			fmt.Printf("  %s\tno: %s\n", t.Name, t.Without)
		}
	}
}
