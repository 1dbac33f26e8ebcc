//go:build linux && amd64 && cgo

package guest

/*
#cgo LDFLAGS: -Wl,-wrap,crosscall2
#include "guest.h"
*/
import "C"

import (
	"runtime"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
)

// Sanitizer returns the tool that watches the program's memory, or nil.
func Sanitizer() platform.Sanitizer {
	if !C.ferry_is_sanitized {
		return nil
	}
	return sanitizer{}
}

type sanitizer struct{}

func (sanitizer) FindsRaces() bool { return bool(C.ferry_races_are_watched()) }

func (sanitizer) Order() { C.ferry_order_with_go() }

func (sanitizer) Alloc(size, align uint64) devices.Addr {
	return devices.Addr(C.ferry_watched_alloc(C.size_t(size), C.size_t(align)))
}

func (sanitizer) Free(block devices.Addr) { C.ferry_watched_free(C.uintptr_t(block)) }

// Slices that reach this through an interface are on no stack, so they stay in place.
func (sanitizer) Copy(dst, src []byte) {
	C.ferry_watched_copy(addressOf(dst), addressOf(src), C.size_t(len(src)))
	runtime.KeepAlive(dst)
	runtime.KeepAlive(src)
}

func addressOf(bytes []byte) C.uintptr_t {
	return C.uintptr_t(uintptr(unsafe.Pointer(unsafe.SliceData(bytes))))
}

func (sanitizer) Fill(dst devices.Addr, value byte, size uint64) {
	C.ferry_watched_fill(C.uintptr_t(dst), C.int(value), C.size_t(size))
}

func (sanitizer) Forbid(begin devices.Addr, size uint64) {
	C.ferry_forbid(C.uintptr_t(begin), C.size_t(size))
}
