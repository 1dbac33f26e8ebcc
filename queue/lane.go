package queue

import (
	"cmp"
	"runtime/debug"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/trace/probe"
)

// A Lane is one stream's driver queue, with the shadow restores that its copies
// still owe. Only the goroutine that is running the stream's work may use it.
//
// Methods that issue work return nothing: after a failure the lane issues no
// more, and the next Sync reports it. A driver's panic counts as a failure.
type Lane struct {
	queue     devices.Queue
	immediate bool
	onHost    hostQueue // if the queue is one
	// Blocking makes Sync wait itself, for a goroutine that would only wait for its future.
	Blocking bool

	issued   bool    // work has gone to the driver since the last Sync
	inDriver bool    // see catchPanic
	pending  *Future // the event that Sync is waiting for
	err      error
	staging

	uploaded, downloaded, fromPeers, allocated, freed, launches, shadowsVisited raw.Word
}

// A hostQueue is the host driver's. Its blocks are the process's own memory, so the lane makes a small
// copy itself. And it never panics, so its calls need no guard, which would double their cost (bench -w churn).
type hostQueue interface {
	AllocStaggered(size, step uint64) (devices.Addr, error)
}

// maxOwnCopy is far below the size at which the host driver copies in pieces.
const maxOwnCopy = 64 << 10

// Traffic counts what has gone through lanes.
type Traffic struct {
	UploadedBytes, DownloadedBytes uint64
	PeerBytes                      uint64 // copied in directly from other devices
	AllocatedBytes, FreedBytes     uint64
	Launches                       uint64
	ShadowsVisited                 uint64
}

// NewLane opens a queue on a driver that is open.
func NewLane(driver devices.Driver) (_ *Lane, err error) {
	defer Recover(&err)
	q, err := driver.NewQueue()
	if err != nil {
		return nil, err
	}
	l := &Lane{queue: q, immediate: driver.Info().Immediate}
	l.onHost, _ = q.(hostQueue)
	return l, nil
}

// Close closes the driver's queue.
func (l *Lane) Close() (err error) {
	defer Recover(&err)
	return l.queue.Close()
}

// AddTraffic adds the lane's counts to total. Any goroutine may call it.
func (l *Lane) AddTraffic(total *Traffic) {
	total.UploadedBytes += l.uploaded.Get()
	total.DownloadedBytes += l.downloaded.Get()
	total.PeerBytes += l.fromPeers.Get()
	total.FreedBytes += l.freed.Get()
	total.AllocatedBytes += l.allocated.Get()
	total.Launches += l.launches.Get()
	total.ShadowsVisited += l.shadowsVisited.Get()
}

// Alloc allocates device memory, as devices.Queue describes.
func (l *Lane) Alloc(size uint64) (block devices.Addr, err error) {
	defer func() {
		if block == 0 && err == nil { // no block has that address
			err = panicError(recover())
		}
	}()
	if block, err = l.queue.Alloc(size); err == nil {
		l.allocated.Add(size)
		l.issued = true // other lanes may use the block after a Sync
	}
	return block, err
}

// AllocStaggered is Alloc, but lets a host device move a large block by a multiple of step, a power
// of two, so that blocks do not compete in its caches. That can only lessen Alloc's alignment.
func (l *Lane) AllocStaggered(size, step uint64) (devices.Addr, error) {
	if l.onHost == nil {
		return l.Alloc(size)
	}
	block, err := l.onHost.AllocStaggered(size, step)
	if err == nil {
		l.allocated.Add(size)
	}
	return block, err
}

// Free frees device memory that no unfinished work uses. The next Sync reports a panic of the driver.
func (l *Lane) Free(block devices.Addr, size uint64) {
	if l.freed.Add(size); l.onHost != nil {
		l.queue.Free(block, size)
	} else {
		l.free(block, size)
	}
}

func (l *Lane) free(block devices.Addr, size uint64) {
	l.inDriver = true
	defer l.catchPanic()
	l.queue.Free(block, size)
	l.inDriver = false
}

// catchPanic must be deferred around a call that sets and clears inDriver. That
// is for the calls that every region makes, as recover costs as much as they do.
func (l *Lane) catchPanic() {
	if l.inDriver {
		l.notePanic(recover())
	}
}

func (l *Lane) notePanic(value any) {
	l.inDriver, l.issued = false, true
	l.err = cmp.Or[error](l.err, &PanicError{Value: value, Stack: debug.Stack()})
}

// Native returns the handles of the driver's queue, if it has any. The next Sync
// waits for what the program has put on it.
func (l *Lane) Native() (native devices.Native) {
	if interop, ok := l.queue.(devices.Interop); ok && l.accepts() {
		defer Recover(&l.err)
		native = interop.Native()
	}
	return native
}

// Err returns the failure that the next Sync will report, if one is known yet.
func (l *Lane) Err() error { return l.err }

// IsSettled reports whether Sync has nothing to do or to report.
func (l *Lane) IsSettled() bool { return !l.issued }

// accepts reports whether work may be issued, and notes that some is.
func (l *Lane) accepts() bool {
	l.issued = true
	return l.err == nil
}

// Copy issues a copy within the device.
func (l *Lane) Copy(dst, src devices.Addr, size uint64) {
	if l.accepts() {
		defer Recover(&l.err)
		l.err = l.queue.Copy(dst, src, size)
	}
}

// HasPeers reports whether the lane can copy from other devices of its kind.
func (l *Lane) HasPeers() bool {
	_, has := l.queue.(devices.Peers)
	return has
}

// CopyFrom issues a copy from another device of the same kind, if HasPeers.
func (l *Lane) CopyFrom(dst devices.Addr, peer devices.Driver, src devices.Addr, size uint64) {
	if l.fromPeers.Add(size); l.accepts() {
		defer Recover(&l.err)
		l.err = l.queue.(devices.Peers).CopyFrom(dst, peer, src, size)
	}
}

// Mark returns an event that follows the work so far. It returns nil if the driver
// is no devices.Marker, or if some of that work has failed.
func (l *Lane) Mark() (mark devices.Event) {
	if marker, ok := l.queue.(devices.Marker); ok && l.accepts() {
		defer Recover(&l.err)
		if mark, l.err = marker.Mark(); l.err != nil {
			return nil
		}
	}
	return mark
}

// Fill issues the setting of size bytes to value.
func (l *Lane) Fill(dst devices.Addr, value byte, size uint64) {
	if l.accepts() {
		defer Recover(&l.err)
		l.err = l.queue.Fill(dst, value, size)
	}
}

// Launch issues a kernel.
func (l *Lane) Launch(kernel devices.Kernel, launch *devices.Launch) {
	if l.accepts() {
		l.launches.Add(1)
		l.inDriver = true
		defer l.catchPanic()
		l.err, l.inDriver = l.queue.Launch(kernel, launch), false
	}
}

func (l *Lane) upload(dst devices.Addr, src []byte) {
	if len(src) > 0 && l.accepts() {
		l.inDriver = true
		defer l.catchPanic()
		l.err, l.inDriver = l.queue.Upload(dst, src), false
	}
}

func (l *Lane) download(dst []byte, src devices.Addr) {
	if len(dst) > 0 && l.accepts() {
		l.inDriver = true
		defer l.catchPanic()
		l.err, l.inDriver = l.queue.Download(dst, src), false
	}
}

// Sync ends a batch of work. While any of it is unfinished, Sync returns a
// future and must be called again after that has ended. The last call carries
// out the shadow restores and returns the batch's first failure.
func (l *Lane) Sync() (*Future, error) {
	if !l.issued {
		return nil, nil
	}
	if !l.immediate { // otherwise the work has ended, and so have its restores
		if pending := l.awaitDriver(); pending != nil {
			return pending, nil
		}
		l.restore()
	}
	err := l.err
	l.issued, l.err = false, nil
	return nil, err
}

// awaitDriver returns the future of the batch's end, until that has come.
func (l *Lane) awaitDriver() *Future {
	if l.pending == nil {
		if err := l.record(); l.err == nil {
			l.err = err
		}
	}
	if l.pending != nil {
		done, err := l.pending.Poll()
		if !done {
			return l.pending
		}
		if l.pending = nil; l.err == nil {
			l.err = err
		}
	}
	return nil
}

// Await blocks until the work so far has ended. It returns the failure that the
// next Sync will report too.
func (l *Lane) Await() error {
	wait, err := l.Sync()
	for ; wait != nil; wait, err = l.Sync() {
		_ = wait.Wait()
	}
	l.issued, l.err = err != nil, err
	return err
}

// record waits for the work so far, or sets pending to the future of its end.
func (l *Lane) record() (err error) {
	defer Recover(&err)
	event, err := l.queue.Record()
	switch {
	case event == nil:
		return err
	case l.Blocking:
		defer probe.Begin().End(probe.DeviceWait, "")
		return event.Wait()
	}
	l.pending = Follow(event)
	return nil
}

// Follow returns a future that ends with a driver's event, or with the driver's panic.
func Follow(event devices.Event) *Future {
	done := new(Future)
	if err := notify(event, done); err != nil {
		done.Complete(err)
	}
	return done
}

func notify(event devices.Event, done *Future) (err error) {
	defer Recover(&err)
	event.Notify(func(err error) { done.Complete(err) })
	return nil
}
