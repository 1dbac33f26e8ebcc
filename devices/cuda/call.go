//go:build linux && cgo

package cuda

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include "call.h"

// The loader's message belongs to the thread, too.
static char *open_driver(void **library) {
  *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  return *library ? NULL : strdup(dlerror());
}

static uintptr_t find_function(void *library, const char *name) {
  void *address = dlsym(library, name);
  if (!address) (void)dlerror();
  return (uintptr_t)address;
}
*/
import "C"

import (
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
)

// A function is an entry point of libcuda.
type function struct {
	name    string
	address uintptr
}

var required []*function

func declare(name string) *function {
	required = append(required, &function{name: name})
	return required[len(required)-1]
}

func (f *function) find(library unsafe.Pointer) bool {
	name := C.CString(f.name)
	defer C.free(unsafe.Pointer(name))
	f.address = uintptr(C.find_function(library, name))
	return f.address != 0
}

var loadLibrary = sync.OnceValue(func() error {
	var library unsafe.Pointer
	if problem := C.open_driver(&library); problem != nil { //nolint:gocritic // of the code that cgo writes
		defer C.free(unsafe.Pointer(problem))
		return fmt.Errorf("the NVIDIA driver is not installed: %s", C.GoString(problem))
	}
	for _, f := range required {
		if !f.find(library) {
			return fmt.Errorf("the NVIDIA driver lacks %s: ferry needs one for CUDA 11.4 or later", f.name)
		}
	}
	cuFuncGetParamInfo.find(library)
	return noContext.call(cuInit, 0)
})

// A context is a CUcontext.
type context struct {
	id           uintptr
	staysCurrent bool // after each call, on the thread that made it
}

// noContext makes the calls that need none.
var noContext context

// call calls f with c current. An argument that the caller converts from a pointer stays alive and in place.
//
//go:uintptrescapes
func (c context) call(f *function, args ...uintptr) error {
	call := C.struct_ferry_cuda_call{function: C.uintptr_t(f.address)}
	for i, arg := range args {
		call.args[i] = C.uintptr_t(arg)
	}
	if _, code := c.callAll(&call, 1); code != 0 {
		return &driverError{f, code}
	}
	return nil
}

// callAll makes some calls with c current. If the code is not 0, one has failed.
func (c context) callAll(calls *C.struct_ferry_cuda_call, count int) (failed, code int) {
	outcome := C.ferry_cuda_call_all(C.struct_ferry_cuda_context{
		id: C.uintptr_t(c.id), stays_current: C.bool(c.staysCurrent),
		get_current: C.uintptr_t(cuCtxGetCurrent.address), set_current: C.uintptr_t(cuCtxSetCurrent.address),
	}, calls, C.int(count))
	return int(outcome.index), int(outcome.code)
}

// A pinner keeps Go memory in place while the driver has its address.
type pinner struct{ runtime.Pinner }

func (p *pinner) address(memory unsafe.Pointer) uintptr {
	p.Pin(memory)
	return uintptr(memory)
}

func (p *pinner) bytes(memory []byte) uintptr { return p.address(unsafe.Pointer(&memory[0])) }

// get calls a function whose first parameter points at its result.
func get[T any](c context, f *function, args ...uintptr) (T, error) {
	result := new(T)
	var pin pinner
	defer pin.Unpin()
	err := c.call(f, append([]uintptr{pin.address(unsafe.Pointer(result))}, args...)...)
	return *result, err
}

// A driverError is a CUresult other than success.
type driverError struct {
	function *function
	code     int
}

func (e *driverError) Error() string {
	describe := func(f *function) string {
		var text uintptr
		_ = noContext.call(f, uintptr(e.code), uintptr(unsafe.Pointer(&text)))
		return raw.String(text)
	}
	message := fmt.Sprintf("%s: %s (%d, %s)", e.function.name, describe(cuGetErrorName), e.code, describe(cuGetErrorString))
	if isSticky(e.code) {
		message += "; the device is unusable from here on"
	}
	return message
}

func (e *driverError) Is(target error) bool {
	other, _ := target.(*driverError)
	return e.code == errOutOfMemory && target == devices.ErrOutOfMemory || other != nil && other.code == e.code
}
