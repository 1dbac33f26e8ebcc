//go:build linux && amd64 && cgo

package llvm

/*
#cgo CFLAGS: -O2 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include "../../internal/loaded/loaded.h"
#include "library.h"

static uintptr_t find_function(void *library, const char *name) {
  void *address = dlsym(library, name), *own = dlsym(library, "__tgt_register_lib");
  (void)dlerror();
  return ferry_file_at((uintptr_t)address).begin == ferry_file_at((uintptr_t)own).begin ? (uintptr_t)address : 0;
}

static uintptr_t find_anywhere(void *library, const char *name) {
  void *address = dlsym(library, name);
  if (!address) address = dlsym(RTLD_DEFAULT, name);
  (void)dlerror();
  return (uintptr_t)address;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	_ "github.com/ferry/ferry/internal/loaded" // library.h's functions call its C code
)

// A library is LLVM's libomptarget. It is never closed.
type library struct {
	path    string
	major   int // 0 if its name does not tell
	handle  unsafe.Pointer
	callOut uintptr
	nowhere uintptr // a source location

	// Each is looked up at the start, as that takes the dynamic loader's lock.
	register, unregister, countDevices, beginData, mappedPointer, launch, memcpy, memset, alloc, free function
	// Some versions lack these.
	retain, letGo, serveRPC, uid, teamMemory, isAccessible         function
	allocPinned, allocShared, freePinned, freeShared, lock, unlock function
	initInterop, useInterop, interopInt, interopPointer            function
	forwarded                                                      map[string]function

	// A copy names the host by the count of devices, so that must not change meanwhile.
	numbering sync.RWMutex
	host      int
}

// A function is the address of one of the library's, or 0 if this version has none.
type function uintptr

func openLibrary(path string, major int, callOut uintptr) (*library, error) {
	l := &library{path: path, major: major, callOut: callOut, forwarded: map[string]function{}}
	l.nowhere = keep(0, 0, keep([]byte(";;;0;0;;\x00")...)) // the library parses it at each launch, and this one without allocating
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	var handle unsafe.Pointer
	if problem := C.ferry_llvm_open(name, &handle); problem != nil { //nolint:gocritic // of the code that cgo writes
		defer C.free(unsafe.Pointer(problem))
		return nil, fmt.Errorf("%q cannot be loaded: %s", path, C.GoString(problem))
	}
	l.handle = handle
	for name, f := range map[string]*function{
		"__tgt_register_lib": &l.register, "__tgt_unregister_lib": &l.unregister, "omp_get_num_devices": &l.countDevices,
		"__tgt_target_data_begin_mapper": &l.beginData, "omp_get_mapped_ptr": &l.mappedPointer, "__tgt_target_kernel": &l.launch,
		"omp_target_memcpy": &l.memcpy, "omp_target_memset": &l.memset, "omp_target_alloc": &l.alloc, "omp_target_free": &l.free,
	} {
		if *f = l.find(name); *f == 0 {
			return nil, fmt.Errorf("%q lacks %s: it must be of LLVM 18 or later", path, name)
		}
	}
	for name, f := range map[string]*function{
		"__tgt_rtl_init": &l.retain, "__tgt_rtl_deinit": &l.letGo, "__tgt_register_rpc_callback": &l.serveRPC, "omp_get_uid_from_device": &l.uid,
		"omp_get_gprivate_limit": &l.teamMemory, "omp_target_is_accessible": &l.isAccessible,
		"llvm_omp_target_alloc_host": &l.allocPinned, "llvm_omp_target_alloc_shared": &l.allocShared,
		"llvm_omp_target_free_host": &l.freePinned, "llvm_omp_target_free_shared": &l.freeShared,
		"llvm_omp_target_lock_mem": &l.lock, "llvm_omp_target_unlock_mem": &l.unlock,
		"__tgt_interop_init": &l.initInterop, "__tgt_interop_use": &l.useInterop,
		"omp_get_interop_int": &l.interopInt, "omp_get_interop_ptr": &l.interopPointer,
	} {
		*f = l.find(name)
	}
	for _, name := range []string{"__tgt_activate_record_replay", "__tgt_target_kernel_replay", "llvmLaunchKernel"} {
		l.forwarded[name] = l.find(name)
	}
	_, err := l.call(l.find("__tgt_set_info_flag"), 0) // ferry writes the log
	return l, err
}

// find returns only the library's own. The dynamic loader goes on to libomp, which passes some routines on to ferry.
func (l *library) find(name string) function {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return function(C.find_function(l.handle, text))
}

// findAnywhere also looks in the libraries that it needs, and those that it has opened.
func (l *library) findAnywhere(name string) function {
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	return function(C.find_anywhere(l.handle, text))
}

// prepareJIT does for a family what a library forgets if it was built apart from the rest of LLVM, as Debian's is.
func (l *library) prepareJIT(family string) {
	if target, known := map[string]string{nvidiaFamily: "NVPTX", amdFamily: "AMDGPU"}[family]; known {
		for _, part := range []string{"TargetInfo", "Target", "TargetMC", "AsmPrinter"} {
			_, _ = l.call(l.findAnywhere("LLVMInitialize" + target + part))
		}
	}
}

func (l *library) setCount(devices int) {
	l.host = devices
	C.ferry_llvm_set_count(C.int(devices))
}

func (l *library) endAtExit() { C.ferry_llvm_end_at_exit(l.handle) }

var (
	errEnded  = errors.New("LLVM's runtime has ended, as the process is exiting")
	errAbsent = fmt.Errorf("%w by this version of LLVM's runtime", errors.ErrUnsupported)
)

// call calls f. An argument that the caller converts from a pointer stays alive and in place.
//
//go:uintptrescapes
func (l *library) call(f function, args ...uintptr) (uintptr, error) {
	var all arguments
	copy(all[:], args)
	return f.enter(0, &all)
}

type arguments [9]uintptr

// run is for a function that may run the program's code. The caller keeps what the arguments point at.
func (l *library) run(f function, args *arguments) (uintptr, error) { return f.enter(l.callOut, args) }

func (f function) enter(callOut uintptr, a *arguments) (uintptr, error) {
	if f == 0 {
		return 0, errAbsent
	}
	type word = C.uintptr_t
	outcome := C.ferry_llvm_call(word(callOut), word(f),
		word(a[0]), word(a[1]), word(a[2]), word(a[3]), word(a[4]), word(a[5]), word(a[6]), word(a[7]), word(a[8]))
	if outcome.has_ended {
		return 0, errEnded
	}
	return uintptr(outcome.result), nil
}

// succeeds turns the status of a call into an error. The library has printed the cause.
func succeeds(what string, status uintptr, err error) error {
	if err == nil && int32(status) != 0 {
		return fmt.Errorf("LLVM's runtime failed to %s", what)
	}
	return err
}

// keep copies values to memory that is never freed, as the library goes on pointing at all that it was given.
func keep[T any](values ...T) uintptr {
	size := len(values) * int(unsafe.Sizeof(*new(T)))
	return uintptr(C.CBytes(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), size)))
}

// isPrivileged reports whether the process has rights that whoever set its environment may lack.
func isPrivileged() bool { return C.getauxval(C.AT_SECURE) != 0 }
