package construct

import (
	"slices"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/queue"
)

// spoiling overwrites a block as it is freed, so that a use after that shows.
type spoiling struct{ devices.Driver }

type spoilingQueue struct{ devices.Queue }

func (d spoiling) NewQueue() (devices.Queue, error) {
	q, err := d.Driver.NewQueue()
	return spoilingQueue{q}, err
}

func (q spoilingQueue) Free(block devices.Addr, size uint64) {
	_ = q.Fill(block, 0xdd, size)
	q.Queue.Free(block, size)
}

// A playersDriver makes the queue of one player, or plain ones if it has none.
type playersDriver struct {
	devices.Driver
	player *player
	defers bool
}

func (d playersDriver) Info() devices.Info { return devices.Info{Immediate: !d.defers} }

func (d playersDriver) NewQueue() (devices.Queue, error) {
	q, err := d.Driver.NewQueue()
	if d.player == nil {
		return q, err
	}
	if q = (playersQueue{q, d.player}); d.defers {
		d.player.deferring = &deferringQueue{Queue: q}
		return d.player.deferring, err
	}
	return q, err
}

// A playersQueue fails on demand, and lets the others run in the middle of an upload, which none of theirs may overlap.
type playersQueue struct {
	devices.Queue
	*player
}

func (q playersQueue) Upload(dst devices.Addr, src []byte) error {
	if q.failsUploads {
		return errInjected
	}
	end := dst + devices.Addr(len(src))
	for word := dst; word < end; word += 8 {
		q.expect(!slices.Contains(*q.uploading, word), "two uploads of one word overlap in time")
		*q.uploading = append(*q.uploading, word)
	}
	q.Await(nil)
	*q.uploading = slices.DeleteFunc(*q.uploading, func(word devices.Addr) bool { return dst <= word && word < end })
	return q.Queue.Upload(dst, src)
}

// A deferringQueue is asynchronous, as a GPU's is, but has no goroutine: its work waits for step.
type deferringQueue struct {
	devices.Queue
	work    []func() error
	failure error // since the last Record
}

func (q *deferringQueue) step() {
	next := q.work[0]
	q.work = q.work[1:]
	if err := next(); q.failure == nil {
		q.failure = err
	}
}

func (q *deferringQueue) add(work func() error) error {
	q.work = append(q.work, work)
	return nil
}

func (q *deferringQueue) Upload(dst devices.Addr, src []byte) error {
	return q.add(func() error { return q.Queue.Upload(dst, src) })
}

func (q *deferringQueue) Download(dst []byte, src devices.Addr) error {
	return q.add(func() error { return q.Queue.Download(dst, src) })
}

func (q *deferringQueue) Launch(kernel devices.Kernel, launch *devices.Launch) error {
	return q.add(func() error { return q.Queue.Launch(kernel, launch) })
}

type futureEvent struct{ *queue.Future }

func (e futureEvent) Notify(done func(error)) { e.OnComplete(done) }

func (q *deferringQueue) Mark() (devices.Event, error) {
	event := futureEvent{new(queue.Future)}
	return event, q.add(func() error { event.Complete(q.failure); return nil })
}

func (q *deferringQueue) Record() (devices.Event, error) {
	event, _ := q.Mark()
	return event, q.add(func() error { q.failure = nil; return nil })
}
