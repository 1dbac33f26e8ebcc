package coherence

import (
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// prepare returns nil if a task may use r, or else a transfer after which to ask again.
func (r *replica) prepare(by carrier, reads, writes bool) (transfer *queue.Future) {
	if !writes && r.isValid.Load() {
		return nil
	}
	d := r.datum
	var start func(carrier)
	d.mu.Lock("datum")
	switch lacksValue := reads && !r.isValid.Load(); {
	case lacksValue && d.Shape.Packing != nil && !d.home.isValid.Load(): // a peer's pointers are of no use
		transfer, start = d.home.fillLocked()
	case lacksValue:
		transfer, start = r.fillLocked()
	case writes:
		transfer = d.home.arriving // an eviction may have begun to read r
	}
	if d.mu.Unlock(); start != nil {
		start(by)
	}
	return transfer
}

// fillLocked returns the transfer that fills r. If that is a new one, the caller must start it once it holds no lock.
func (r *replica) fillLocked() (transfer *queue.Future, start func(carrier)) {
	if r.arriving != nil {
		return r.arriving, nil
	}
	d := r.datum
	source, version, transfer := d.validBesideLocked(r), d.version, new(queue.Future)
	r.source, r.arriving = source, transfer
	arrived := func(err error) {
		d.mu.Lock("datum")
		if err == nil && version == d.version { // a task that only writes can overtake a write-back
			r.isValid.Store(true)
		}
		r.source, r.arriving = nil, nil
		d.mu.Unlock()
		transfer.Complete(err)
	}
	return transfer, func(by carrier) { by.copy(r, source, arrived) }
}

// A carrier gets a device's work done. None of that work waits for anything but devices. The zero carrier
// gives it all to the streams that are kept for transfers. One that has a lane is a task which would only wait
// for them, and so it works itself where its device needs no waiting for.
type carrier struct {
	device *offload.Device
	lane   *queue.Lane
}

func (c carrier) submit(d *offload.Device, work queue.Op) *queue.Future {
	if c.lane == nil || d != c.device || !d.Info().Immediate {
		return d.Submit(work)
	}
	_, err := work.Advance(c.lane)
	return queue.Completed(err)
}

func (c carrier) copy(r, source *replica, done func(error)) {
	shape := &r.datum.Shape
	bytes := shape.Bytes
	switch {
	case source.memory == nil:
		c.submit(r.memory.device, queue.Issue(func(lane *queue.Lane) {
			if shape.Packing != nil {
				bytes = shape.Packing.Gather(uint64(r.block))
			}
			lane.Upload(r.block, bytes, shadow.Mask{})
		})).OnComplete(done)
	case r.memory == nil:
		c.submit(source.memory.device, queue.Issue(func(lane *queue.Lane) {
			if shape.Packing != nil {
				bytes = make([]byte, shape.Size())
			}
			lane.Download(bytes, source.block, shadow.Mask{})
		})).OnComplete(func(err error) {
			if err == nil && shape.Packing != nil {
				shape.Packing.Scatter(bytes)
			}
			done(err)
		})
	default:
		between := offload.OneRun(uint64(r.block), uint64(source.block), shape.Size())
		between.Dst, between.Src = r.memory.device, source.memory.device
		c.carryOn(between, done)
	}
}

func (c carrier) carryOn(between *offload.Copy, done func(error)) {
	c.submit(between.Next()).OnComplete(func(err error) {
		if err != nil || between.IsComplete() {
			done(err)
		} else {
			carrier{}.carryOn(between, done) // this may be another goroutine
		}
	})
}
