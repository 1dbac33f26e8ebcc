package omp

import (
	"cmp"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/symbols"
	"github.com/ferry/ferry/internal/tools/event"
)

// A written directive is one in the program's source, as its calls show it. Those of a library are forgotten when that is closed.
type written struct {
	ident, caller uintptr
	names         uintptr // the compiler's column of them, or 0
	count         int64
}

// location returns where the directive is. If it is a region, its kernel must have been found.
func (d *directive) location() abi.Location {
	key := d.written
	at, found := d.runtime.locations.Load(key)
	if !found {
		var kernel *offload.Kernel
		if d.kind == abi.Target {
			kernel = d.kernel
		}
		at = key.locate(kernel)
		d.runtime.locations.Store(key, at)
	}
	return at
}

// locate makes up for flang, which gives no file, and for a region no line either.
func (w written) locate(kernel *offload.Kernel) abi.Location {
	at := abi.ReadLocation(w.ident)
	if at.Known() && at.File != abi.FlangsFile {
		return at
	} else if !at.Known() && kernel != nil {
		at.Line = symbols.KernelLine(kernel.Name())
	}
	rows := readFortranNames(&abi.Maps{Names: w.names, Count: w.count})
	if !at.Known() && rows == nil {
		return abi.Location{}
	}
	at.File = ""
	if call := new(event.Lines).Of(event.Place{Caller: w.caller}); call.Line > 0 && call.Line == cmp.Or(at.Line, call.Line) {
		at.File, at.Line = call.File, call.Line
	}
	if at.File = abi.Printable(cmp.Or(at.File, abi.FortranFile(rows, at.Line))); at.File == "" || at.Line == 0 {
		return abi.Location{}
	}
	return at
}
