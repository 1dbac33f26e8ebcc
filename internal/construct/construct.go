// Package construct carries out OpenMP's device constructs, for both doors and every device.
// It asks package mapping what each list item means, and issues the work on a lane.
package construct

import (
	"cmp"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A Source is the door that a construct came through.
type Source interface {
	// AddItems gives the directive's rows to a list. It is called at most once: before the
	// kernel, after it, or never if a region needs nothing but references.
	AddItems(list *mapping.List) error
	// Origin describes the variable with the given label, or returns nil. The
	// result is for r, the range of one of the variable's items.
	Origin(label uintptr, r mapping.Range) *mapping.Origin
	// Warn reports a failed check on shared storage, after which the construct goes on.
	Warn(*Error)
}

// A Construct is one directive on its way through a device. Reset it, set the fields that
// apply, and Run it or give it to a stream. Its buffers are reused, so a construct over
// present data allocates nothing. protocol.go has its steps.
type Construct struct {
	// Kernel is what a Region launches, with the arguments that the construct appends to Launch.Args.
	Kernel devices.Kernel
	Launch devices.Launch
	// CallerRuns leaves the kernel to the caller of Run.
	CallerRuns bool
	// Rows, if the door has them, spare most directives their list.
	Rows Rows
	// Around, if not nil, is work that must come directly before and after the kernel.
	Around *Around
	// Site, if not nil, is told of all that the construct does.
	Site *event.Site

	directive mapping.Directive
	device    *actors.Device
	table     *mapping.Table
	source    Source
	unified   bool // unified shared memory
	lane      *queue.Lane
	memo      *Memo

	step   step
	cursor int // progress within the step
	err    error

	list        mapping.List // if hasList
	found       []finding    // from the join step to the take step
	places      []place      // by item
	attachments []attachment
	updates     []update
	useSet
	progress
	ordering ordering
	prefetch prefetch

	endDirective, endKernel, endTransfers func(error)
}

// Around is a pair of operations. After runs if Before has succeeded, however the kernel ends.
type Around struct{ Before, After queue.Op }

// A place is where an item is on the device.
type place struct {
	use    int32        // index in uses, or none
	device devices.Addr // of the item's first byte, for a Private or ReturnParam item that has one
}

// progress is what a construct has found and done so far.
type progress struct {
	borrowed   int  // the slots of its ledger that it has filled
	hasLoans   bool // the ledger is open
	hasList    bool
	isRecalled bool // a loan of its rows has become a reference

	pass, lastPass mapping.Pass
	created        int // entries that this construct inserted
	filledItems    int // the items whose first copies have been planned
	// writesOnlyNewEntries says that no other construct can touch what this one writes, so it needs no turn.
	writesOnlyNewEntries bool
	// awaitsOthers says that some entry of another construct was not Ready when it was retained.
	awaitsOthers bool
}

// maxKeptItems bounds the buffers that outlive one construct, at about 50 MiB.
const maxKeptItems = 1 << 19

// Reset prepares c for a new directive. unified turns unified shared memory on.
func (c *Construct) Reset(directive mapping.Directive, device *actors.Device, source Source, unified bool) {
	if cap(c.list.Items) > maxKeptItems {
		*c = Construct{memo: c.memo}
	}
	if c.memo == nil {
		c.memo = &noMemo
	}
	c.directive, c.device, c.table, c.source, c.unified = directive, device, device.Table(), source, unified
	c.Launch.Args, c.CallerRuns, c.Rows.Count, c.Around, c.Site = c.Launch.Args[:0], false, noRows, nil, nil
	c.step, c.cursor, c.err = stepJoin, 0, nil
	c.progress = progress{}
}

// SwapMemo gives c a memo, which no other construct in flight may have, and returns the one that it had. Either may be nil.
func (c *Construct) SwapMemo(memo *Memo) (old *Memo) {
	if old, c.memo = c.memo, cmp.Or(memo, &noMemo); old == &noMemo {
		return nil
	}
	return old
}

// MakeList has the Source add its items now, for a caller whose rows do not last as long as the construct.
func (c *Construct) MakeList() {
	if c.hasList {
		return
	}
	c.hasList, c.Rows.Count = true, noRows
	c.places, c.attachments = c.places[:0], c.attachments[:0]
	c.list.Reset(c.directive, readPointer)
	if err := c.source.AddItems(&c.list); err != nil {
		c.list.Reset(c.directive, readPointer)
		c.fail(err)
	}
	if cap(c.places) < len(c.list.Items) {
		c.places = make([]place, cap(c.list.Items))
	}
	places := c.places[:len(c.list.Items)]
	for i := range places {
		places[i].use, places[i].device = none, 0
	}
	c.places = places
}

func readPointer(at mapping.HostAddr) mapping.HostAddr { return *raw.Pointer[mapping.HostAddr](at) }

// entryOf returns the entry of an item, or nil.
func (c *Construct) entryOf(item int) *mapping.Entry { return c.entryAt(c.places[item].use) }

// DeviceBase returns the device address that corresponds to the base of a ReturnParam item
// after an EnterData, or of any item during a Region's kernel. What is not mapped keeps its host address.
func (c *Construct) DeviceBase(item int) uint64 {
	it := &c.list.Items[item]
	if device := c.places[item].device; device != 0 {
		return uint64(device) + uint64(it.Base-it.Range.Begin)
	}
	return it.Address(c.entryOf(item))
}
