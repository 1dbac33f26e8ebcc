package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/engine/coherence"
	"github.com/ferry/ferry/internal/guest/labels"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A taskStep is where a task that is a single construct has got to.
type taskStep uint8

const (
	stepPrepare taskStep = iota
	stepClaim            // wait for memory, and for the registered data
	stepRun
)

// Advance implements queue.Op for a task that is a single construct.
func (t *Task) Advance(lane *queue.Lane) (*queue.Future, error) {
	if !t.isBlocking {
		defer labels.Adopt(t.ctx).Restore()
	}
	if t.step == stepPrepare {
		if err := t.prepare(); err != nil {
			return nil, err
		}
	}
	if t.step == stepClaim {
		if wait, err := t.call.claim.Advance(lane); wait != nil || err != nil {
			return wait, err
		} else if t.ctx.Err() != nil {
			return nil, context.Cause(t.ctx)
		}
		t.call.setAddresses()
		t.step = stepRun
		t.announceStart()
	}
	return t.call.Advance(lane)
}

func (t *Task) prepare() error {
	if err := t.reasonToSkip(); err != nil {
		return err
	}
	t.call = t.runtime.calls.Get().(*call)
	if err := t.call.prepare(t.ctx, t.device, &t.op, t.maps); err != nil {
		return err
	}
	if !t.device.needsClaim(&t.op) {
		t.step = stepRun
		t.announceStart()
		return nil
	}
	if err := t.beginClaim(&t.call.claim); err != nil {
		return err
	}
	if t.step = stepClaim; t.device.budget > 0 && !t.runtime.options.UnifiedMemory {
		t.call.claim.Scratch = t.call.bytesToAllocate()
	}
	return nil
}

func (d *Device) needsClaim(op *opHeader) bool {
	return op.usesHandles || d.budget > 0 && op.kind == mapping.Region
}

func (t *Task) beginClaim(claim *coherence.Claim) error {
	claim.Begin(t.ctx, t.device.memory, t.rank)
	for i := range t.maps {
		m := &t.maps[i]
		if m.Form != FormHandle {
			continue
		}
		if h := m.Details.Handle; h.datum.Shape.Err != nil {
			return fmt.Errorf("%s: %w", h.nameIn(m), h.datum.Shape.Err)
		} else if !h.isInPlace() {
			claim.Add(h.datum, m.Type.Has(mapping.To), m.Type.Has(mapping.From))
		}
	}
	return nil
}

func (t *Task) endConstruct(err error) {
	switch {
	case !t.device.needsClaim(&t.op):
	case err == nil:
		t.call.claim.End(coherence.Written)
	case t.step == stepRun && t.call.launch.hasRun:
		t.call.claim.End(coherence.Interrupted)
	case t.step == stepRun && t.op.kernel.image != nil:
		t.call.claim.End(coherence.Faulted)
	default:
		t.call.claim.End(coherence.Untouched)
	}
	t.call.reset()
	t.runtime.calls.Put(t.call)
}

// setAddresses completes the rows of the arguments that are handles.
func (c *call) setAddresses() {
	for i := range c.args {
		if c.args[i].Form == FormHandle {
			c.columns[i] = c.args[i].Details.Handle.address(&c.claim)
		}
	}
}

// hostRanges returns the host memory that the maps reach, in ranges that may overlap. It lasts until the next call.
func (c *call) hostRanges(withPrivate bool) []mapping.Range {
	if c.ranges = c.ranges[:0]; c.usesWalk {
		c.ranges = c.walk.AppendRanges(c.ranges)
	}
	for i := range c.args {
		m, begin := &c.args[i], mapping.HostAddr(c.args[i].Pointer)
		if size := m.Count * c.infos[i].Size(); m.Form <= FormPointer && begin != 0 && size != 0 && (withPrivate || !m.Type.Has(mapping.Private)) {
			c.ranges = append(c.ranges, mapping.Range{Begin: begin, End: begin + mapping.HostAddr(size)})
		}
	}
	return c.ranges
}

// bytesToAllocate returns the size of what the maps reach and the device lacks.
func (c *call) bytesToAllocate() (bytes uint64) {
	for i := range c.args {
		if m := &c.args[i]; m.Form == FormValue || m.Type.Has(mapping.Private) {
			bytes += m.Count * c.infos[i].Size()
		}
	}
	ranges, counted := c.hostRanges(false), mapping.HostAddr(0)
	slices.SortFunc(ranges, func(a, b mapping.Range) int { return cmp.Compare(a.Begin, b.Begin) })
	for _, r := range ranges {
		if r.End > counted && c.device.core.Table().At(r.Begin) == nil {
			bytes, counted = bytes+uint64(r.End-max(r.Begin, counted)), r.End
		}
	}
	return bytes
}

// refuseRegistered keeps a map from copying registered data while the host's bytes may be stale.
func (c *call) refuseRegistered() error {
	for _, r := range c.hostRanges(true) {
		if h := c.device.runtime.registry.owner(r); h != nil && h.acquirers.Load() == 0 {
			return fmt.Errorf("%s at %v is registered, so it must be given by its Handle, or be mapped within Acquire", h.nameIn(&h.root), r)
		}
	}
	return nil
}
