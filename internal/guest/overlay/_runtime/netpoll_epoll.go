// This takes the place of Go's poller, whose two descriptors a program may close and use again. The library
// has no sockets, so the poller only has to sleep until the next timer. Files that it refuses block instead.

package runtime

import "internal/runtime/atomic"

var (
	guestPollIsBroken uint32
	guestPoller       muintptr // the thread that sleeps here, if any
)

func netpollinit()                         {}
func netpollIsPollDescriptor(uintptr) bool { return false }
func netpollclose(uintptr) uintptr         { return 0 }
func netpollarm(*pollDesc, int)            {}

func netpollopen(uintptr, *pollDesc) uintptr {
	const notPermitted = 1 // as epoll says of a plain file
	return notPermitted
}

func netpollBreak() {
	if atomic.Xchg(&guestPollIsBroken, 1) == 0 {
		futexwakeup(&guestPollIsBroken, 1)
	}
}

// netpoll sleeps for ever if the delay is negative. One thread at a time passes one that is not 0.
func netpoll(delay int64) (gList, int32) {
	if delay != 0 {
		guestPoller.set(getg().m)
		futexsleep(&guestPollIsBroken, 0, delay)
		guestPoller = 0
		atomic.Store(&guestPollIsBroken, 0)
	}
	return gList{}, 0
}
