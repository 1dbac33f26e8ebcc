// Package construct carries out OpenMP's device constructs for both doors. It
// asks package mapping what each list item means, and issues the work on a lane.
package construct

import (
	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// Kind is the directive that a construct stands for.
type Kind uint8

// The kinds of construct. A target data region is an Enter and an Exit.
const (
	Enter Kind = iota
	Exit
	Update
	Region
)

// A Source is the door that a construct came through.
type Source interface {
	// Origin describes the variable with the given label, or returns nil. The
	// result is for r, the range of one of the variable's items.
	Origin(label uintptr, r mapping.Range) *mapping.Origin
	// Warn reports a failed check on shared storage, after which the construct goes on.
	Warn(*Error)
}

// A Construct is one directive on its way through a device. Reset it, Add its
// items, and run it as a queue.Op. Its buffers are reused, so a construct over
// present data allocates nothing.
//
// Constructs wait for one another, but never in a cycle, because each step
// waits only for steps that come before it:
//
//	acquire  find or insert entries; waits for the copy-back of a draining one
//	fill     copy into the entries that this construct created: they are Copied
//	         (or Ready at once, if it writes to no other entry)
//	link     wait until the others' entries are Copied; attach and refresh
//	publish  this construct's entries are Ready; wait until the others' are
//	launch   nothing is held but references
//	release  take the references; copy back; the last release frees
//
// A copy-back starts only once all of its construct's entries are Ready, and an
// entry's turn is never held while waiting for anything but the device.
//
// A construct that fails still completes the entries that it created, which
// others may be waiting for, and then takes back every reference that it added.
type Construct struct {
	// Kernel is what a Region launches. If the caller runs it, the Region pauses
	// with Launch.Args set, and running it again carries on after the kernel.
	Kernel     devices.Kernel
	Launch     devices.Launch
	CallerRuns bool

	kind    Kind
	device  *actors.Device
	table   *mapping.Table
	source  Source
	unified bool // unified shared memory
	lane    *queue.Lane

	items   []item
	links   []link
	updates []update
	useSet
	types    mapping.Type // the union of the items' types
	hasLoose bool         // some item is looked up only after the others are mapped
	created  int          // entries that this construct inserted
	alone    bool         // it writes only to the entries that it created, so it needs no turn
	unready  bool         // some entry of another construct was not Ready when retained

	ahead    ahead
	step     step
	cursor   int // progress within the step
	ordering ordering
	err      error

	site                    *event.Site // nil unless observed
	endDirective, endKernel func(error)
}

type step uint8

const (
	stepDone step = iota
	stepStart
	stepAcquire
	stepAcquireLoose
	stepFilled
	stepLink
	stepPublish
	stepAwait
	stepLaunched
	stepBlame
	stepLocate
	stepRelease
	stepFinish
)

// maxKeptItems bounds the buffers that outlive one construct, at about 50 MiB.
const maxKeptItems = 1 << 19

// Reset prepares c for a new directive. unified turns unified shared memory on.
func (c *Construct) Reset(kind Kind, device *actors.Device, source Source, unified bool) {
	if cap(c.items) > maxKeptItems {
		*c = Construct{}
	}
	c.kind, c.device, c.table, c.source, c.unified = kind, device, device.Table(), source, unified
	c.Kernel, c.Launch.Args, c.CallerRuns, c.site = nil, c.Launch.Args[:0], false, nil
	c.items, c.links, c.updates = c.items[:0], c.links[:0], c.updates[:0]
	c.types, c.hasLoose, c.created, c.unready = 0, false, 0, false
	c.step, c.cursor, c.err = stepStart, 0, nil
}

// Advance implements queue.Op.
func (c *Construct) Advance(lane *queue.Lane) (wait *queue.Future, _ error) {
	c.lane = lane
	for wait == nil {
		switch c.step {
		case stepStart:
			c.start()
		case stepAcquire, stepAcquireLoose:
			wait = c.acquire()
		case stepFilled:
			wait = c.filled()
		case stepLink:
			wait = c.link()
		case stepPublish:
			wait = c.publish()
		case stepAwait:
			if wait = c.await(mapping.Ready); wait == nil && c.entered() {
				return nil, nil
			}
		case stepLaunched:
			wait = c.launched()
		case stepBlame:
			wait = c.blame()
		case stepLocate:
			wait = c.locate()
		case stepRelease:
			c.release()
		case stepFinish:
			wait = c.finish()
		case stepDone:
			c.end(&c.endDirective)
			return nil, c.err
		}
	}
	return wait, nil
}

func (c *Construct) goTo(next step) { c.step, c.cursor = next, 0 }

func (c *Construct) start() {
	switch {
	case c.err != nil:
		c.goTo(stepRelease) // it may have adopted references
	case c.kind == Exit || c.kind == Update:
		c.goTo(stepLocate)
	default:
		if c.unified && c.types.Has(mapping.Close) {
			c.spreadClose()
		}
		c.goTo(stepAcquire)
	}
}

// sync waits for the lane's work and keeps its failure.
func (c *Construct) sync(action string) (wait *queue.Future, failed bool) {
	wait, err := c.lane.Sync()
	if err != nil {
		c.fail(&Error{Action: action, Err: err})
	}
	return wait, err != nil
}

func (c *Construct) fail(err *Error) {
	if c.err == nil {
		c.err = err
	}
}
