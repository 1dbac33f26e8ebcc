package construct

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ferry/ferry/mapping"
)

// The causes of an Error that come from the program's maps.
var (
	ErrNotPresent   = errors.New("required to be present, but not mapped")
	ErrExtension    = errors.New("overlaps mapped storage without lying within it")
	ErrInvalidRange = errors.New("not a valid range of host memory")
)

// An Error says what a construct was doing, and to which variable, when it failed.
type Error struct {
	Action string
	Name   string        // of the variable or the kernel; may be empty
	Range  mapping.Range // may be empty
	Err    error

	// Mapped and MappedName describe the entry that the item overlaps, if any.
	Mapped     mapping.Range
	MappedName string
}

func (e *Error) Error() string {
	var text strings.Builder
	text.WriteString(e.Action + describe(e.Name, e.Range) + ": " + e.Err.Error())
	if e.Mapped != (mapping.Range{}) {
		text.WriteString("; already mapped:" + describe(e.MappedName, e.Mapped))
	}
	return text.String()
}

func (e *Error) Unwrap() error { return e.Err }

func describe(name string, r mapping.Range) (text string) {
	if name != "" {
		text = " " + name
	}
	if r != (mapping.Range{}) {
		// A negative length in a section arrives as a huge one.
		text += fmt.Sprintf(" at %v (%d bytes)", r, int64(r.Size()))
	}
	return text
}

func (c *Construct) newError(label uintptr, r mapping.Range, action string, cause error) *Error {
	return &Error{Action: action, Name: c.source.Origin(label, r).String(), Range: r, Err: cause}
}

// failOn fails the construct because of one of its items, and returns the error.
func (c *Construct) failOn(label uintptr, r mapping.Range, action string, cause error) error {
	err := c.newError(label, r, action, cause)
	c.fail(err)
	return err
}

// reject reports an item that failed a check. Kernels can reach shared storage
// all the same, and LLVM runs such programs, so there it is only a warning.
func (c *Construct) reject(it *item, verdict mapping.Verdict, found *mapping.Entry) {
	err := c.newError(it.label, it.span, "map", ErrNotPresent)
	if c.kind == Update {
		err.Action = "update"
	}
	if verdict == mapping.Extension {
		err.Err = ErrExtension
	}
	if found != nil {
		err.Mapped, err.MappedName = found.Range(), found.Origin().String()
	}
	if c.unified && !c.overlapsDeviceStorage(it.span, found) {
		c.source.Warn(err)
	} else {
		c.fail(err)
	}
}

// overlapsDeviceStorage reports whether part of r, whose lowest entry is given,
// has a copy apart from the host's.
func (c *Construct) overlapsDeviceStorage(r mapping.Range, e *mapping.Entry) bool {
	for e != nil && e.Storage() == mapping.Shared {
		if r.Begin = e.Range().End; r.Begin >= r.End {
			return false
		}
		e = c.table.Find(r)
	}
	return e != nil
}
