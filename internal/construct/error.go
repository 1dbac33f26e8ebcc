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

	errSharedPointer = errors.New("the pointer is in shared storage, so kernels that follow it miss the device's copy of its pointee")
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
	// WasRequired says that the item has the present modifier.
	WasRequired bool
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
		text += fmt.Sprintf(" at %v (%d bytes)", r, r.Size())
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

// reject reports an item that failed a check.
func (c *Construct) reject(it *mapping.Item, verdict mapping.Verdict, found *mapping.Entry) {
	err := c.newError(it.Label, it.Range, "map", causes[verdict])
	if c.directive == mapping.Update {
		err.Action = "update"
	}
	if found != nil {
		err.Mapped, err.MappedName = found.Range(), found.Origin().String()
	}
	if err.WasRequired = it.Type.Has(mapping.Present); verdict != mapping.Invalid && mapping.OnlyWarns(it.Range, c.table, c.unified) {
		c.source.Warn(err)
	} else {
		c.fail(err)
	}
}

var causes = [...]error{mapping.Missing: ErrNotPresent, mapping.Extension: ErrExtension, mapping.Invalid: ErrInvalidRange}

func (c *Construct) warnUnattached(l *mapping.Link, target *mapping.Entry) {
	err := c.newError(l.Label, l.Slot, "attach", errSharedPointer)
	err.Mapped, err.MappedName = target.Range(), target.Origin().String()
	c.source.Warn(err)
}
