package runtime

import "internal/runtime/atomic"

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
