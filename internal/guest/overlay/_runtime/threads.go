// Go starts a thread whenever a processor has work and no thread is idle. With a processor for each of the
// program's threads, every collection would start dozens, only to wake those threads again.
//
// Here the processor waits in a queue, as it would for a thread that is slow to start. The next thread that runs out of work
// takes it. One thread, the recruiter, starts another only if too few are working, so calls that block hold nobody up.

package runtime

const (
	guestUsualThreads   = 4   // that work at once, if there are as many cores
	guestBusyPatience   = 1e7 // nanoseconds without progress after which a free core gets a thread
	guestStuckPatience  = 1e9 // and after which there is another in any case
	guestRecruiterSleep = 1e3 // microseconds
)

// sched.lock guards this.
var guestQueue struct {
	first, last     puintptr
	spinning        puintptr // Go asks for one spinning thread at a time
	progressAt      int64
	recruiterSleeps bool
	wake            note
}

// guestCollectors returns the number of processors for which the collector plans its work.
func guestCollectors() int { return int(min(gomaxprocs, numCPUStartup, 2*guestUsualThreads)) }

// guestQueueProcessor has sched.lock, and unlocks it unless the caller keeps it.
func guestQueueProcessor(pp *p, spinning, keepsLock bool) {
	q := &guestQueue
	if pp.link = 0; q.first == 0 {
		q.first.set(pp)
		q.progressAt = nanotime()
	} else {
		q.last.ptr().link.set(pp)
	}
	if q.last.set(pp); spinning {
		q.spinning.set(pp)
	}
	if q.recruiterSleeps {
		q.recruiterSleeps = false
		notewakeup(&q.wake)
	}
	if !keepsLock {
		unlock(&sched.lock)
	}
}

func guestDequeue() (pp *p, spinning bool) {
	q := &guestQueue
	pp, spinning = q.first.ptr(), q.first == q.spinning
	if q.first, q.progressAt = pp.link, nanotime(); spinning {
		q.spinning = 0
	}
	return pp, spinning
}

// guestTakeProcessor is for a thread that is about to be idle. It has sched.lock, and unlocks it if there was a processor.
func guestTakeProcessor(thread *m) bool {
	if guestQueue.first == 0 {
		return false
	}
	pp, spinning := guestDequeue()
	unlock(&sched.lock)
	thread.spinning = spinning
	acquirep(pp)
	return true
}

// guestStartRecruiter also leaves out Go's template thread, as no other thread starts any.
func guestStartRecruiter() {
	newmHandoff.haveTemplateThread = 1
	newm(guestRecruit, nil, -1)
}

//go:nowritebarrierrec
func guestRecruit() {
	q := &guestQueue
	lock(&sched.lock)
	sched.nmsys++
	for ; ; lock(&sched.lock) {
		switch {
		case q.first == 0:
			q.recruiterSleeps = true
			noteclear(&q.wake)
			unlock(&sched.lock)
			notesleep(&q.wake)
		case guestLacksThread():
			var begin func()
			pp, spinning := guestDequeue()
			if spinning {
				begin = mspinning
			}
			id := mReserveID()
			unlock(&sched.lock)
			newm(begin, pp, id)
		default:
			unlock(&sched.lock)
			usleep(guestRecruiterSleep)
		}
	}
}

func guestLacksThread() bool {
	working := int32(-2) // the monitor and the recruiter
	for thread := allm; thread != nil; thread = thread.alllink {
		running := thread.curg
		isInCall := running != nil && readgstatus(running)&^_Gscan == _Gsyscall
		if !thread.isextra && thread.lockedg == 0 && thread != guestPoller.ptr() && !isInCall {
			working++
		}
	}
	// Two at least, since one may be waiting for the others to stop.
	waited := nanotime() - guestQueue.progressAt
	return working < max(2, min(numCPUStartup, guestUsualThreads)) ||
		waited > guestBusyPatience && working < numCPUStartup || waited > guestStuckPatience
}
