//go:build linux && amd64 && cgo

// Package watch shows the checker what a compiled program does with its memory, on the host and in kernels.
//
// It closes the pages that hold suspect bytes, and judges each access to them as it faults. So that the program
// does not notice, it also makes the program's system calls and runs its signal handlers. It follows the heap by
// rebinding the imports of malloc and free. All that is C, as it runs in signal handlers; watch.h has the interface.
//
// Only the C library may import this.
package watch

/*
#cgo CFLAGS: -O2 -g -Wall -Wextra -Wno-unused-parameter -D_GNU_SOURCE -fvisibility=hidden
// A lazy binding would have a handler read the loader's tables, which may lie on closed pages.
#cgo LDFLAGS: -ldl -Wl,-z,now
#include "watch.h"
*/
import "C"

import (
	"runtime"
	"slices"
	"time"
	"unsafe"

	"github.com/ferry/ferry/internal/guest"
	_ "github.com/ferry/ferry/internal/loaded" // its C code is called from here
	"github.com/ferry/ferry/internal/tools/check"
)

// Watcher implements check.Watcher.
type Watcher struct{}

var _ [unsafe.Sizeof(check.PageState{})]byte = [C.sizeof_struct_ferry_page_state]byte{}

// Catch passes each sighting on, while the thread that has made it waits.
func (Watcher) Catch(sighted func(*check.Sighting)) {
	C.ferry_start_sightings()
	C.ferry_catch_signals()
	guest.Go(func() {
		runtime.LockOSThread() // for ThreadAtFault
		for {
			s := C.ferry_await_sighting()
			sighting := &check.Sighting{
				Kind: check.SightingKind(s.kind), Watch: uint64(s.watch), Address: uint64(s.address), Element: uint64(s.element), IsFatal: bool(s.is_fatal),
				Thread: int(s.thread), Returns: slices.Clone(unsafe.Slice((*uintptr)(unsafe.Pointer(&s.returns)), s.depth)),
			}
			sighted(sighting)
			C.ferry_end_sighting(C.bool(sighting.IsCured))
		}
	})
}

// ThreadAtFault returns the thread that has made the mistake which the calling one has found.
func (Watcher) ThreadAtFault() int { return int(C.ferry_thread_at_fault()) }

// AwaitSightings implements check.Watcher.
func (Watcher) AwaitSightings() { C.ferry_await_reports() }

// Sight implements check.Watcher.
func (Watcher) Sight() check.Sight { return check.Sight(C.ferry_sight()) }

// Hold implements check.Watcher.
func (Watcher) Hold(r check.Span) (release func()) {
	if !C.ferry_hold(C.uintptr_t(r.Begin), C.uintptr_t(r.End)) {
		return func() {}
	}
	return func() { C.ferry_release(C.uintptr_t(r.Begin), C.uintptr_t(r.End)) }
}

// WatchesOver implements check.Watcher.
func (Watcher) WatchesOver(r check.Span, ids []uint64) []uint64 {
	return ids[:C.ferry_find_watches(C.uintptr_t(r.Begin), C.uintptr_t(r.End), (*C.uint64_t)(&ids[0]), C.size_t(len(ids)))]
}

// Faults implements check.Watcher.
func (Watcher) Faults() check.Faults {
	return check.Faults{Count: uint64(C.ferry_count_faults()), Time: time.Duration(C.ferry_time_faults()), Work: time.Duration(C.ferry_time_work_of_faults())}
}

// LimitFaults implements check.Watcher.
func (Watcher) LimitFaults(limit uint64) { C.ferry_limit_faults(C.uint64_t(limit)) }

// Abandoned implements check.Watcher.
func (Watcher) Abandoned() (onHost, inKernels uint64) {
	return uint64(C.ferry_count_abandoned(C.FERRY_HOST_SIDE)),
		uint64(C.ferry_count_abandoned(C.FERRY_DEVICE_SIDE) + C.ferry_count_abandoned(C.FERRY_POINTEE))
}

// BeginDeviceCode implements check.Watcher.
func (Watcher) BeginDeviceCode(isFollowed, hasPointees bool) {
	C.ferry_begin_device_code(C.bool(isFollowed), C.bool(hasPointees))
}

// EndDeviceCode implements check.Watcher.
func (Watcher) EndDeviceCode() { C.ferry_end_device_code() }

// StorageAt implements check.Watcher.
func (Watcher) StorageAt(address uint64, mayBeFreed bool) (check.Owner, check.Span) {
	s := C.ferry_storage_at(C.uintptr_t(address), C.bool(mayBeFreed))
	return check.Owner(s.owner), check.SpanOf(s.begin, s.end)
}

// FindPointers implements check.Watcher.
func (Watcher) FindPointers(in, blocks check.Span, offsets []uint64) []uint64 {
	return offsets[:C.ferry_find_pointers(C.uintptr_t(in.Begin), C.uintptr_t(in.End), C.uintptr_t(blocks.Begin), C.uintptr_t(blocks.End),
		(*C.uint64_t)(&offsets[0]), C.size_t(len(offsets)))]
}

type watch struct{ c *C.struct_ferry_watch }

// Go's heap does not move, and the checker keeps the copies for as long as their watch.
func addressOf(bytes []byte) C.uintptr_t {
	return C.uintptr_t(uintptr(unsafe.Pointer(unsafe.SliceData(bytes))))
}

func newWatch(id uint64) watch { return watch{C.ferry_new_watch(C.uint64_t(id))} }

// Watch implements check.Watcher.
func (Watcher) Watch(id uint64, data check.Span, copies *check.Copies) check.Watch {
	w := newWatch(id)
	w.c.data, w.c.size = C.uintptr_t(data.Begin), C.uintptr_t(data.End-data.Begin)
	w.c.on_device, w.c.on_host, w.c.stale = addressOf(copies.OnDevice), addressOf(copies.OnHost), addressOf(copies.Stale)
	return w
}

// WatchPointee implements check.Watcher.
func (Watcher) WatchPointee(id uint64, pointee check.Span, kernel uintptr) (check.Watch, check.Side) {
	w, code := newWatch(id), C.ferry_code_around(C.uintptr_t(kernel))
	w.c.code_begin, w.c.code_end = code.begin, code.end
	return w, w.attach(&w.c.host, pointee, C.FERRY_POINTEE)
}

func (w watch) attach(s *C.struct_ferry_side, r check.Span, role C.enum_ferry_role) check.Side {
	if s.begin, s.end = C.uintptr_t(r.Begin), C.uintptr_t(r.End); !C.ferry_attach_side(w.c, s, role) {
		return nil
	}
	return side{s}
}

func (w watch) HostSide(r check.Span) check.Side { return w.attach(&w.c.host, r, C.FERRY_HOST_SIDE) }

func (w watch) DeviceSide(r check.Span, isOwn, watchesGuards bool) check.Side {
	w.c.is_own_memory, w.c.watches_guards = C.bool(isOwn), C.bool(watchesGuards)
	return w.attach(&w.c.device, r, C.FERRY_DEVICE_SIDE)
}

func (w watch) NoteUnfilledHost()  { w.c.has_unfilled_host = true }
func (w watch) Drop(device []byte) { C.ferry_drop_watch(w.c, addressOf(device)) }

func (w watch) End() { C.ferry_end_watch(w.c) }

type side struct{ c *C.struct_ferry_side }

func (s side) Pages() []check.PageState {
	const page = 4096
	return unsafe.Slice((*check.PageState)(unsafe.Pointer(s.c.states)), (s.c.end-1)/page-s.c.begin/page+1)
}

func (s side) Close(r check.Span) bool {
	return bool(C.ferry_close_side(s.c, C.uintptr_t(r.Begin), C.uintptr_t(r.End)))
}

func (s side) Open(r check.Span) {
	C.ferry_clear_side(s.c, C.uintptr_t(r.Begin), C.uintptr_t(r.End))
}

func (s side) Allow(a check.Allowance) {
	s.c.steps, s.c.touches, s.c.writes = C.long(a.Steps), C.long(a.Touches), C.long(a.Writes)
}

func (s side) IsLost() bool { return bool(s.c.is_lost) }
func (s side) Detach()      { C.ferry_detach_side(s.c) }
