package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ferry/ferry/mapping"
)

// A Candidate is a device that can run a task.
type Candidate struct {
	Device       int
	MissingBytes uint64
	Load         int
}

type rated struct {
	Candidate
	cost float64
}

// movingCost says how much a task prefers its data's device: it goes to one that has none of it, if that has
// less than a quarter of the load. Bytes that it writes count twice, as they must also leave where they are.
const movingCost = 3

// place chooses the device of a task that is ready.
func (t *Task) place() {
	rt := t.runtime
	if t.device = rt.devices[0]; t.reasonToSkip() != nil || len(rt.devices) == 1 && rt.options.Place == nil {
		return
	}
	var room [8]rated
	candidates, mostMapped, bytes := room[:0], 0, t.registeredBytes()
	for _, d := range rt.devices {
		// What the program has put on a device itself does not follow the task.
		mapped := t.mappedOn(d)
		if mapped < mostMapped || d.budget > 0 && bytes > d.budget || t.op.kernel != nil && !t.op.kernel.runsOn(d) {
			continue
		} else if mapped > mostMapped {
			candidates, mostMapped = candidates[:0], mapped
		}
		candidates = append(candidates, t.rate(d))
	}
	if len(candidates) == 0 {
		t.device = t.closestToFitting()
		return
	}
	slices.SortStableFunc(candidates, func(a, b rated) int { return cmp.Compare(a.cost, b.cost) })
	if t.device = rt.devices[candidates[0].Device]; rt.options.Place != nil && t.op.kind == mapping.Region {
		t.askProgram(candidates)
	}
}

// closestToFitting returns the device whose refusal will say most.
func (t *Task) closestToFitting() *Device {
	best := t.runtime.devices[0]
	for _, d := range t.runtime.devices {
		if k := t.op.kernel; (k == nil || k.runsOn(d)) && d.budget >= best.budget {
			best = d
		}
	}
	return best
}

func (t *Task) askProgram(candidates []rated) {
	offered, chosen := make([]Candidate, len(candidates)), 0
	for i := range candidates {
		offered[i] = candidates[i].Candidate
	}
	mustReturn("Options.Place", func() { chosen = t.runtime.options.Place(t.ctx, t.op.title(), offered) })
	if i := slices.IndexFunc(candidates, func(c rated) bool { return c.Device == chosen }); i >= 0 {
		t.device = t.runtime.devices[chosen]
	} else {
		t.refusal = fmt.Errorf("Options.Place chose device %d, which is not among its candidates", chosen)
	}
}

func (t *Task) rate(d *Device) rated {
	r := rated{Candidate: Candidate{Device: d.core.Number, Load: int(d.load.Load())}}
	var all, missing uint64
	for i := range t.maps {
		size := t.sizeOfHandle(i)
		if size == 0 {
			continue
		}
		m, weighted := &t.maps[i], size
		if m.Type.Has(mapping.From) {
			weighted *= 2
		}
		if all += weighted; !m.Details.Handle.datum.IsValidOn(r.Device) {
			if missing += weighted; m.Type.Has(mapping.To) {
				r.MissingBytes += size
			}
		}
	}
	r.cost = float64(r.Load+1) * (1 + movingCost*float64(missing)/float64(max(all, 1)))
	return r
}

// mappedOn counts the maps and buffers that d already has.
func (t *Task) mappedOn(d *Device) (count int) {
	for i := range t.maps {
		switch m := &t.maps[i]; {
		case m.Form == FormBuffer && m.Details.View.block != nil && m.Details.View.block.device == d,
			m.Form < FormWord && m.Count > 0 && !m.Type.Has(mapping.Private) && d.core.Table().At(mapping.HostAddr(m.Pointer)) != nil:
			count++
		}
	}
	return count
}

func (t *Task) registeredBytes() (bytes uint64) {
	for i := range t.maps {
		bytes += t.sizeOfHandle(i)
	}
	return bytes
}

// sizeOfHandle returns what an argument of a ready task needs of a device, if it is the first to name its handle.
func (t *Task) sizeOfHandle(i int) uint64 {
	m := &t.maps[i]
	if m.Form != FormHandle || t.refusal != nil || m.Details.Handle.isInPlace() {
		return 0
	}
	const recent = 16 // a repeat from further back counts again, which only makes an estimate high
	for earlier := max(i-recent, 0); earlier < i; earlier++ {
		if t.maps[earlier].Details == m.Details {
			return 0
		}
	}
	return m.Details.Handle.datum.Shape.Size()
}
