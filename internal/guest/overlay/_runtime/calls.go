package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

//go:cgo_import_static ferry_hold_go

var guestHasStarted atomic.Bool

// guestBeginCall precedes each call from one of the program's threads.
func guestBeginCall(thread *m) {
	// Receiving takes a lock that all threads share, even from a closed channel.
	if !guestHasStarted.Load() {
		<-main_init_done
		guestHasStarted.Store(true)
	}
	// Such a thread never passes through the scheduler, so after 10 ms the monitor would take it for stuck. It would then
	// take its processor away in every kernel, and wake every 20 µs, on a core that a kernel is using (bench -w heavy).
	thread.p.ptr().schedtick++
}

// guestCallsPlainly makes a call that needs none of the usual care, and reports whether this was one: it comes from
// the stack of one of the program's threads, with no Go frame beneath it that a panic could reach (bench -w single).
//
//go:nosplit
func guestCallsPlainly(caller *g, function, frame unsafe.Pointer, context uintptr) bool {
	thread := caller.m
	system := thread.g0
	if !thread.isExtraInC || thread.ncgo != 0 || context != 0 || !thread.g0StackAccurate || system.sched.sp <= system.stack.lo || system.sched.sp > system.stack.hi ||
		thread.needextram || extraMWaiters.Load() != 0 || !guestHasStarted.Load() {
		return false
	}
	lockOSThread()
	// As pointers, these follow the stack if it moves.
	sp, bp, pc := unsafe.Pointer(caller.syscallsp), unsafe.Pointer(caller.syscallbp), caller.syscallpc
	exitsyscall()
	thread.incgo, thread.isExtraInC = false, false
	thread.p.ptr().schedtick++

	value := funcval{uintptr(function)}
	var call func(frame unsafe.Pointer)
	*(*unsafe.Pointer)(unsafe.Pointer(&call)) = noescape(unsafe.Pointer(&value))
	call(frame)

	thread.incgo = true
	unlockOSThread()
	thread.isExtraInC = true
	reentersyscall(pc, uintptr(sp), uintptr(bp))
	return true
}
