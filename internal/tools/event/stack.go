package event

import (
	"fmt"
	"slices"

	"github.com/ferry/ferry/internal/symbols"
	"github.com/ferry/ferry/internal/trace/probe"
)

// A Stack holds return addresses in the program, innermost first. Sites with equal stacks share one.
type Stack struct {
	Returns []uintptr

	binaries []*binary // that held them at the time; nil in a stack that was made from addresses alone
}

// maxStacks bounds what a recursive program can make the process keep. Beyond it a new stack has only its first call.
const maxStacks = 1 << 16

var stacks = probe.NewRegistry[string, *Stack]("stacks")

// StackOf returns the one Stack of these return addresses. It keeps its meaning when their libraries are closed.
func StackOf(returns []uintptr) *Stack {
	s, key := new(Stack), []byte(nil)
	for _, address := range returns {
		if in := binaryAt(address); in.role != ferrys {
			s.Returns, s.binaries = append(s.Returns, address), append(s.binaries, in)
			key = fmt.Appendf(key, "%x %p,", address, in)
		}
	}
	if known, found := stacks.Load(string(key)); found {
		return known
	} else if len(s.Returns) > 1 && stacks.Size() >= maxStacks {
		return StackOf(s.Returns[:1])
	}
	s, _ = stacks.LoadOrStore(string(key), s)
	return s
}

// A call is one frame of the source. A return address has several if functions were inlined.
type call struct {
	Line
	isPart bool // the compiler has made a function of this part of Function
	role   role
}

// Frames returns the program's own lines of a stack, which may be nil.
func (*Lines) Frames(s *Stack) (frames []Line) {
	if s == nil {
		return nil
	} else if loadedAt == nil {
		return goFrames(s.Returns)
	}
	var callee call
	for _, c := range withoutStartUp(s.calls()) {
		// A part is reached through layers that all stand for its directive.
		if !callee.isPart || c.Function != callee.Function {
			frames = append(frames, c.Line)
		}
		callee = c
	}
	return frames
}

func (s *Stack) calls() (calls []call) {
	if s.binaries == nil {
		s = StackOf(s.Returns)
	}
	for i, in := range s.binaries {
		if in.role != openMPs {
			calls = append(calls, in.callsAt(s.Returns[i])...)
		}
	}
	return calls
}

// withoutStartUp leaves out what has called main, a thread's function or a constructor.
func withoutStartUp(calls []call) []call {
	isLibcs := func(c call) bool { return c.role == libcs }
	if n := len(calls); n > 1 && isLibcs(calls[n-2]) && (calls[n-1].Function == "_start" || calls[n-1].Function == "") {
		calls = calls[:n-1]
	}
	for len(calls) > 0 && isLibcs(calls[len(calls)-1]) {
		calls = calls[:len(calls)-1]
	}
	if n := len(calls); n > 1 && calls[n-1].Function == "main" &&
		slices.ContainsFunc(calls[:n-1], func(c call) bool { return c.Function == symbols.FortranProgram }) {
		calls = calls[:n-1]
	}
	return calls
}
