//go:build linux && amd64 && cgo

// Package kernelrt is the OpenMP runtime that a host device's kernels call, in place of the host's
// libomp. It is C, as it runs inside kernels. task.h has its design.
package kernelrt

/*
#cgo CFLAGS: -O2 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE -fvisibility=hidden
#cgo LDFLAGS: -ldl
#include <stdio.h>
#include <stdlib.h>
#include "../../../../internal/workers/workers.h"
#include "kernelrt.h"

static inline void set_wait_policy(int policy) { ferry_wait_policy = policy; }

// A Go program ends without flushing what C has printed.
static inline void run_for_go(struct ferry_launch launch, const uint64_t *args) {
  launch.args = args;
  ferry_run_kernel(&launch);
  (void)fflush(stdout);
}
*/
import "C"

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host/internal/controls"
	"github.com/ferry/ferry/internal/abi"
	_ "github.com/ferry/ferry/internal/workers" // its C code is called from here
)

// The build fails if the two sides disagree on this size.
var _ [unsafe.Sizeof(controls.Controls{})]byte = [C.sizeof_struct_ferry_controls]byte{}

// MaxDevices bounds the numbers of the devices.
const MaxDevices = C.FERRY_MAX_DEVICES

var start = sync.OnceFunc(func() { C.ferry_use_libomp(nil) })

// Configure precedes the loading of a device's first image.
func Configure(number int, device controls.Device) {
	start()
	C.ferry_set_controls(C.int(number), (*C.struct_ferry_controls)(unsafe.Pointer(&device.Controls)))
	C.ferry_ask_for_stack(C.size_t(device.StackBytes))
	if device.Waits != controls.Brief {
		C.set_wait_policy(C.int(device.Waits))
	}
}

// Routine returns what an image calls in place of an import, or 0, and what the import shows of the image.
func Routine(name string, device int) (address uintptr, _ abi.Traits) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	binding := C.ferry_bind_routine(cName, C.int(device))
	return uintptr(binding.address), abi.Traits(binding.traits)
}

// Allocates is the trait of a Routine that passes its work on to a libomp.
const Allocates abi.Traits = C.FERRY_ALLOCATES

// IsStateless reports whether a routine of the host's libomp knows nothing of teams and tasks, so that any kernel may call it.
func IsStateless(name string) bool {
	return strings.HasPrefix(name, "__kmpc_atomic_") || strings.HasPrefix(name, "omp_get_interop_") ||
		strings.HasPrefix(name, "omp_") && strings.Contains(name, "_lock") || slices.Contains(stateless, name)
}

var stateless = []string{
	"__kmpc_flush", "__kmpc_error", "omp_get_wtime", "omp_get_wtick", "omp_get_num_devices", "omp_get_initial_device",
	"omp_destroy_allocator", "omp_get_supported_active_levels", "omp_get_cancellation", "omp_get_max_task_priority",
	"omp_get_uid_from_device", "omp_get_device_from_uid", "omp_display_env",
}

// LibompImports returns what a private copy of libomp imports in place of each symbol, or 0. The copy sees only the given environment.
func LibompImports(environment []string) func(name string) uintptr {
	list := unsafe.Slice((**C.char)(C.calloc(C.size_t(len(environment)+1), C.size_t(unsafe.Sizeof(uintptr(0))))), len(environment)+1)
	for i, variable := range environment {
		list[i] = C.CString(variable)
	}
	return func(name string) uintptr {
		cName := C.CString(name)
		defer C.free(unsafe.Pointer(cName))
		return uintptr(C.ferry_bind_for_libomp(cName, &list[0]))
	}
}

// UseLibomp takes the dynamic loader's handle of that copy.
func UseLibomp(handle unsafe.Pointer) { C.ferry_use_libomp(handle) }

// StackSize returns the bytes of a worker's stack.
func StackSize() uint64 { return uint64(C.ferry_stack_size()) }

// Run runs a target region for a Go program, with the given words in place of the launch's arguments.
func Run(entry uintptr, traits abi.Traits, device int, launch *devices.Launch, words []uint64) {
	C.run_for_go(C.struct_ferry_launch{
		entry: C.uintptr_t(entry), arg_count: C.uint64_t(len(words)), traits: C.uint32_t(traits) | C.FERRY_LAUNCHED_BY_GO, device: C.int(device),
		teams: C.uint32_t(launch.Teams[0]), threads: C.uint32_t(launch.Threads[0]), team_bytes: C.uint32_t(launch.SharedBytes),
	}, (*C.uint64_t)(unsafe.SliceData(words)))
}

// InLoneTask is for a Go program's loading and unloading of an image, whose constructors may call the runtime.
func InLoneTask(device int, work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.ferry_begin_lone_task(C.int(device))
	defer C.ferry_end_lone_task()
	work()
}

// Call calls a function that takes integers or pointers.
func Call(function uintptr, args []uint64) {
	C.ferry_call_words(C.uintptr_t(function), (*C.uint64_t)(unsafe.SliceData(args)), C.size_t(len(args)))
}

// The registers that hold arguments.
const (
	FloatRegisters   = 8
	IntegerRegisters = 6
)

// CallWithFloats calls a function. The frame has a word for each of the FloatRegisters, then for each of the IntegerRegisters, and then the stack's.
func CallWithFloats(function uintptr, frame []uint64) {
	C.ferry_call_with_floats(C.uintptr_t(function), (*C.uint64_t)(&frame[0]), C.size_t(len(frame)))
}
