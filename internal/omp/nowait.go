package omp

import (
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/mapping"
)

// minHandedBytes takes about as long to copy as it takes to hand a directive
// to another thread and hear back.
const minHandedBytes = 1 << 20

// worthHandingOver reports whether a deferred directive should go to a stream actor. The caller is one of
// the workers. If the work is brief, or is for the processors anyway, it would only wait for the actor.
func (d *directive) worthHandingOver(call *abi.Call) bool {
	if call.Entry != 0 {
		return false
	} else if d.device.Info().Immediate {
		return d.bytesToMove(call) >= minHandedBytes
	}
	return call.Directive == abi.Target || call.Maps.Mappers != 0 || d.bytesToMove(call) > 0
}

// bytesToMove estimates what a data directive will copy, from the table as it is now.
func (d *directive) bytesToMove(call *abi.Call) (total uint64) {
	for i := range int(call.Maps.Count) {
		_, begin, size, bits := call.Maps.Row(i)
		t, e := mapping.Type(bits), d.device.Table().At(mapping.HostAddr(begin))
		switch {
		case call.Directive == abi.DataUpdate && e != nil,
			call.Directive == abi.DataBegin && mapping.CopiesIn(t, e == nil),
			call.Directive == abi.DataEnd && e != nil && mapping.CopiesOut(t, t.Has(mapping.Delete) || e.State().Dynamic()+e.State().Hold() == 1):
			total += size
		}
	}
	return total
}

// handsOver gives a deferred directive to a stream actor if that is worth it, and reports whether it has.
// The future of its job ends the deferral.
func (d *directive) handsOver(call *abi.Call) bool {
	// A tool expects its callbacks on the directive's own thread.
	if d.Site != nil && !d.Site.IsOnlyTimed() || !d.worthHandingOver(call) {
		return false
	}
	if d.MakeList(); d.next.run != 0 {
		return false // its later parts need the rows, which do not outlast the call
	}
	r, t, deferral := d.runtime, d.thread, call.Deferral
	t.directives[call.Depth], call.Shortcut = t.newDirective(r, d.SwapMemo(nil)), 0
	d.device.Submit(&d.Construct).OnComplete(func(err error) {
		status := OK
		if err != nil {
			status = d.fatal(err)
		}
		r.shim.EndDeferral(deferral, status)
	})
	return true
}
