package queue

import (
	"fmt"
	"runtime/debug"
)

// An Op is one piece of a stream's work, written so that it can pause. A
// blocking caller and a stream actor drive it the same way: call Advance, and
// call it again after each future that it returns has ended.
type Op interface {
	// Advance goes as far as it can without waiting. It returns the future that
	// it needs next, or nil and the operation's result.
	Advance(lane *Lane) (*Future, error)
}

// Issue returns an Op that calls issue once and ends when the work that it put
// on the lane has.
func Issue(issue func(lane *Lane)) Op { return &issueOp{issue} }

type issueOp struct{ issue func(*Lane) }

func (op *issueOp) Advance(lane *Lane) (*Future, error) {
	if issue := op.issue; issue != nil {
		op.issue = nil
		issue(lane)
	}
	return lane.Sync()
}

// A PanicError reports a panic in a kernel, a driver or an actor.
type PanicError struct {
	Value any // nil for runtime.Goexit
	Stack []byte
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return "runtime.Goexit ended the goroutine"
	}
	return fmt.Sprint("panic: ", e.Value)
}

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// Recover turns a panic into a PanicError in *err. It must be deferred.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = panicError(value)
	}
}

// panicError returns nil for nil.
func panicError(recovered any) error {
	if recovered == nil {
		return nil
	}
	return &PanicError{Value: recovered, Stack: debug.Stack()}
}
