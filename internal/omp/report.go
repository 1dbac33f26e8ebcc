package omp

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/construct"
)

// printf writes a whole message at once, so threads do not interleave theirs.
func (r *Runtime) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(r.shim.Stderr, format, args...)
}

func (r *Runtime) warn(err error) { r.printf("omptarget warning: %v\n", err) }

func (r *Runtime) fatalf(format string, args ...any) Status {
	r.printf("omptarget fatal error 1: "+format+"\n", args...)
	return Fatal
}

// fatal reports the failure of a directive. Scripts match the first words of
// LLVM's messages, so those are kept, and what LLVM leaves out follows them.
func (d *directive) fatal(err error) Status {
	location := d.locate(nil)
	if _, hasBegun := errors.AsType[*construct.Error](err); hasBegun {
		location = d.location()
	}
	prefix := ""
	if location.Known() {
		prefix = location.String() + ": "
	}
	if bad, ok := errors.AsType[*badDeviceError](err); ok {
		d.runtime.printf("%somptarget fatal error %d: %v\n", prefix, bad.number, bad)
		return Fatal
	}
	d.runtime.printf("%s%somptarget fatal error 1: failure of target construct while offloading is mandatory\n",
		d.explain("error", location, err), prefix)
	return Fatal
}

// Warn implements construct.Source. A directive gets one warning, however often it runs.
func (d *directive) Warn(err *construct.Error) {
	location := d.location()
	var key any = location
	if !location.Known() {
		key = d.caller
	}
	if _, warned := d.runtime.warned.LoadOrStore(key, struct{}{}); !warned {
		d.runtime.printf("%somptarget warning: memory is unified, so the program goes on with the host's storage\n",
			d.explain("warning", location, err))
	}
}

func (d *directive) explain(severity string, location abi.Location, err error) string {
	var text strings.Builder
	if failure, ok := errors.AsType[*construct.Error](err); ok {
		if failure.Name == "" && failure.Range.Size() > 0 && failure.Mapped.Size() == 0 && d.names != 0 {
			failure.Name = abi.Printable(d.nameAt(failure.Range.Begin)) // flang has left it out
		}
		if text.WriteString(llvmMessage(failure)); severity == "error" {
			text.WriteString(llvmErrors(failure, d.kind))
		}
	}
	fmt.Fprintf(&text, "omptarget %s: ", severity)
	if location.Known() {
		fmt.Fprintf(&text, "%v: ", location)
	}
	if d.device != nil {
		fmt.Fprintf(&text, "device %d: ", d.device.Number)
	}
	fmt.Fprintf(&text, "%v\n", err)
	if !location.Known() {
		fmt.Fprintf(&text, "omptarget %s: compile with -g to see the variable and the source line\n", severity)
	}
	return text.String()
}

func llvmMessage(e *construct.Error) (text string) {
	if errors.Is(e.Err, construct.ErrExtension) {
		text = fmt.Sprintf("omptarget message: explicit extension not allowed: host address specified is 0x%016x (%d bytes), "+
			"but device allocation maps to host at 0x%016x (%d bytes)\n", e.Range.Begin, e.Range.Size(), e.Mapped.Begin, e.Mapped.Size())
	}
	if e.WasRequired {
		modifier := "map type"
		if e.Action == "update" {
			modifier = "motion"
		}
		text += fmt.Sprintf("omptarget message: device mapping required by 'present' %s modifier does not exist "+
			"for host address 0x%016x (%d bytes)\n", modifier, e.Range.Begin, e.Range.Size())
	}
	return text
}

// llvmErrors returns the lines with which LLVM follows an item that it could not map.
func llvmErrors(e *construct.Error, kind abi.Directive) (text string) {
	if e.Action != "map" && e.Action != "allocate" || kind != abi.DataBegin && kind != abi.Target {
		return ""
	}
	cause := "device failure or illegal mapping"
	if e.WasRequired {
		cause = "'present' map type modifier"
	}
	if text = "omptarget error: Call to getTargetPointer returned null pointer (" + cause + ").\n"; kind == abi.Target {
		text += "omptarget error: Call to targetDataBegin failed, abort target.\n" +
			"omptarget error: Failed to process data before launching the kernel.\n"
	}
	return text
}

// failed reports the failure of a routine that the program called. Like LLVM, it
// ends the program for a device that does not exist.
func (r *Runtime) failed(routine string, err error) Status {
	if err == nil {
		return OK
	}
	if bad, ok := errors.AsType[*badDeviceError](err); ok {
		r.printf("omptarget fatal error %d: %s: %v\n", bad.number, routine, bad)
		return Fatal
	}
	r.printf("omptarget error: %s: %v\n", routine, err)
	return Failed
}
