package mapping

import (
	"unsafe"

	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/testing/yield"
	"github.com/ferry/ferry/shadow"
)

// Origin describes the variable behind an entry.
type Origin struct {
	Name string
	// Memory points at the first mapped byte of Go memory, and so keeps it alive
	// and off the stack. It is nil for memory that Go does not manage. Remove clears it
	// for an entry of Keep or InsertReusing, which therefore needs an Origin of its own.
	Memory unsafe.Pointer
	Layout *shadow.Layout
}

// String returns the variable's name, or "" for a nil Origin.
func (o *Origin) String() string {
	if o == nil {
		return ""
	}
	return o.Name
}

// Bytes returns part of the host range that starts at begin and that o
// describes. A nil Origin stands for memory that Go does not manage.
func (o *Origin) Bytes(begin HostAddr, part Range) []byte {
	if o == nil || o.Memory == nil {
		return raw.Bytes(part.Begin, part.Size())
	}
	return unsafe.Slice((*byte)(unsafe.Add(o.Memory, part.Begin-begin)), part.Size())
}

// Bytes returns the host bytes of part, which lies within e.
func (e *Entry) Bytes(part Range) []byte { return e.Origin().Bytes(e.span.Begin, part) }

// Mask returns what shields e's pointers in a transfer that starts at begin. The
// caller must have e's turn, or be filling it.
func (e *Entry) Mask(begin HostAddr) shadow.Mask {
	mask := shadow.Mask{Start: uint64(begin - e.span.Begin)}
	if r := e.rare.Load(); r != nil {
		mask.Attached = r.attached.Load()
	}
	if origin := e.Origin(); origin != nil {
		mask.Layout = origin.Layout
	}
	return mask
}

// Attach records that the word at slot holds value on the device, and reports
// whether that is news. The caller must have e's turn.
func (e *Entry) Attach(slot HostAddr, value uint64) (changed bool) {
	r := e.needRare()
	if r.attached.Load() == nil {
		r.attached.Store(new(shadow.Set))
	}
	return r.attached.Load().Attach(shadow.Word{Offset: uint64(slot - e.span.Begin), Device: value})
}

// HasAttachments reports whether a pointer in e has ever been attached.
func (e *Entry) HasAttachments() bool {
	r := e.rare.Load()
	return r != nil && r.attached.Load() != nil
}

// An entry's contents change one update at a time, and the update that may run
// has the entry's turn. The three methods below only count the updates; the
// entry's actor keeps the order of those that have to wait.

// TryTurn takes the turn if no update has it or waits for it.
func (e *Entry) TryTurn() bool {
	yield.Point("entry: turn")
	return e.updates.Load() == 0 && e.updates.CompareAndSwap(0, 1) // a swap that fails still takes the line
}

// WantTurn counts one more update, and reports whether that got the turn at once.
func (e *Entry) WantTurn() bool {
	yield.Point("entry: turn")
	return e.updates.Add(1) == 1
}

// EndTurn ends the update that has the turn, and reports whether another waits.
func (e *Entry) EndTurn() (waiting bool) {
	yield.Point("entry: turn")
	return e.updates.Add(-1) > 0
}
