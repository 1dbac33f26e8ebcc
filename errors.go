package ferry

import (
	"fmt"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/construct"
	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/engine/deep"
	"github.com/ferry/ferry/queue"
)

// The causes that errors.Is finds in an operation's error, beside the context's
// error and those that a kernel or a driver returns.
var (
	// ErrNotPresent means that data was mapped with Present and is not on the device.
	ErrNotPresent = construct.ErrNotPresent
	// ErrOverlap means that a map reaches beyond mapped data that it overlaps, or that data is registered twice.
	ErrOverlap = construct.ErrExtension
	// ErrOutOfMemory means that an allocation did not fit on the device, or that a task can never fit in its budget.
	ErrOutOfMemory = devices.ErrOutOfMemory
	// ErrUnmappable means that a value holds a map, a channel, a function or an
	// interface, or a pointer where only plain data is allowed.
	ErrUnmappable = deep.ErrUnmappable
	// ErrClosed means that the runtime or the stream has been closed.
	ErrClosed = actors.ErrClosed
	// ErrCheckFailed is in the error of Close if Options.Check has found a mistake.
	ErrCheckFailed = engine.ErrCheckFailed
	// ErrQueueFull is TrySubmit's answer at Options.MaxQueued.
	ErrQueueFull = engine.ErrQueueFull
)

// A PanicError is the cause of an Error when a kernel, a mapper, a body or a driver panics,
// or calls runtime.Goexit.
type PanicError = queue.PanicError

// An Error describes a failed operation.
type Error struct {
	Op     string // such as "target" or "update"
	Device int
	Name   string // of the variable or the kernel, if one is to blame
	Err    error
}

func (e *Error) Error() string {
	return fmt.Sprintf("ferry: %s on device %d: %v", e.Op, e.Device, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

func newError(op string, device int, name string, err error) error {
	return &Error{op, device, name, err}
}
