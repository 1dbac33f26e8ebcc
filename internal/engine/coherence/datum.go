// Package coherence keeps registered data valid wherever tasks need it, within each device's budget.
//
// A Datum has a replica on the host, and one on each device that has used it. At least one is always valid.
// The caller orders the tasks, so a writer has the datum to itself but for evictions, which can come at any time.
//
// A Memory's lock comes before a Datum's, and nobody holds two of a kind. Neither is held across a driver's call.
package coherence

import (
	"errors"
	"sync/atomic"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/engine/deep"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// ErrUnregistered is the failure of a task whose data has been unregistered.
var ErrUnregistered = errors.New("the data has been unregistered")

// A Shape is what a Datum is on the host: some bytes, or else a Packing.
type Shape struct {
	Bytes   []byte
	Packing *deep.Packing
	Root    uint64 // where the registered value is in a replica
	Err     error  // why no device can have it
}

// Size returns that of a replica on a device.
func (s *Shape) Size() uint64 {
	if s.Packing != nil {
		return s.Packing.Size()
	}
	return uint64(len(s.Bytes))
}

// A Datum is registered data.
type Datum struct {
	// Shape may change only while a task has the datum to itself, and no device has a block of it.
	Shape Shape

	mu       probe.Mutex
	version  uint64 // counts the writers
	home     replica
	replicas []replica // by device
}

// A replica is a datum's copy in one place.
type replica struct {
	datum  *Datum
	memory *Memory // nil at home

	// These change under the datum's lock.
	isValid  atomic.Bool
	arriving *queue.Future // the transfer that is filling it
	source   *replica      // what that reads

	// These change under the memory's lock. A claim may read the block without it.
	block        devices.Addr
	claims       int
	older, newer *replica // while it is idle
}

// NewDatum returns a datum that is valid on the host.
func NewDatum(shape Shape, memories []*Memory) *Datum {
	d := &Datum{Shape: shape, replicas: make([]replica, len(memories))}
	d.home.datum = d
	d.home.isValid.Store(true)
	for i, m := range memories {
		d.replicas[i].datum, d.replicas[i].memory = d, m
	}
	return d
}

// IsValidOn reports whether a device has the newest value at this instant.
func (d *Datum) IsValidOn(device int) bool { return d.replicas[device].isValid.Load() }

// Validity returns all the places that have the newest value at one instant.
func (d *Datum) Validity() (onHost bool, devices []int) {
	d.mu.Lock("datum")
	defer d.mu.Unlock()
	for i := range d.replicas {
		if d.IsValidOn(i) {
			devices = append(devices, i)
		}
	}
	return d.home.isValid.Load(), devices
}

// validBesideLocked returns a valid replica other than r, or nil. It prefers the host's.
func (d *Datum) validBesideLocked(r *replica) *replica {
	if r != &d.home && d.home.isValid.Load() {
		return &d.home
	}
	for i := range d.replicas {
		if other := &d.replicas[i]; other != r && other.isValid.Load() {
			return other
		}
	}
	return nil
}

// written makes r the only valid replica.
func (r *replica) written() {
	d := r.datum
	d.mu.Lock("datum")
	defer d.mu.Unlock()
	d.version++
	if !r.isValid.Load() {
		r.isValid.Store(true)
	}
	for other := d.validBesideLocked(r); other != nil; other = d.validBesideLocked(r) {
		other.isValid.Store(false)
	}
}

// spoiled invalidates r, unless it has all that is left of the value.
func (r *replica) spoiled() {
	r.datum.mu.Lock("datum")
	defer r.datum.mu.Unlock()
	if r.datum.validBesideLocked(r) != nil {
		r.isValid.Store(false)
	}
}

// giveUp invalidates r, so that its block can be freed. If it cannot yet, it returns as fillLocked does.
func (r *replica) giveUp() (transfer *queue.Future, start func(carrier)) {
	d := r.datum
	d.mu.Lock("datum")
	defer d.mu.Unlock()
	if reader := d.readerLocked(r); reader != nil {
		return reader.arriving, nil
	} else if r.isValid.Load() && d.validBesideLocked(r) == nil {
		return d.home.fillLocked()
	}
	r.isValid.Store(false)
	return nil, nil
}

// readerLocked returns a replica that is being filled from r, or nil.
func (d *Datum) readerLocked(r *replica) *replica {
	for i := range d.replicas {
		if d.replicas[i].source == r {
			return &d.replicas[i]
		}
	}
	if d.home.source == r {
		return &d.home
	}
	return nil
}

// BringHome returns nil if the host may read the datum, or else a transfer after which to ask again.
func (d *Datum) BringHome() *queue.Future { return d.home.prepare(carrier{}, true, false) }

// TakeHome invalidates the devices' replicas for a writer on the host, and returns nil. If a
// write-back is still changing the host's bytes, it returns that instead.
func (d *Datum) TakeHome() *queue.Future {
	d.mu.Lock("datum")
	if writeBack := d.home.arriving; writeBack != nil {
		d.mu.Unlock()
		return writeBack
	}
	d.home.isValid.Store(true) // so that no other can start
	d.mu.Unlock()
	d.home.written()
	return nil
}

// Discard frees the devices' replicas after TakeHome.
func (d *Datum) Discard() *queue.Future {
	var freed []*queue.Future
	for i := range d.replicas {
		if f := d.replicas[i].memory.discard(&d.replicas[i]); f != nil {
			freed = append(freed, f)
		}
	}
	return queue.Join(freed...)
}
