package event

import (
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/trace/probe"
)

// A GoCall is where a Go program has called ferry.
type GoCall struct {
	Location abi.Location
	Stack    Stack
}

const maxGoFrames = 32

var goCalls = probe.NewRegistry[[maxGoFrames]uintptr, *GoCall]("stacks")

// GoCaller returns the same GoCall whenever the goroutine's stack is the same.
func GoCaller() *GoCall {
	var returns [maxGoFrames]uintptr
	count := runtime.Callers(2, returns[:])
	call, found := goCalls.Load(returns)
	if !found {
		call = &GoCall{Stack: Stack{Returns: slices.Clone(returns[:count])}}
		if frames := goFrames(call.Stack.Returns); len(frames) > 0 {
			call.Location = abi.Location{File: frames[0].File, Line: frames[0].Line}
		}
		if goCalls.Size() < maxStacks {
			call, _ = goCalls.LoadOrStore(returns, call)
		}
	}
	return call
}

func goFrames(returns []uintptr) (lines []Line) {
	for frames, more := runtime.CallersFrames(returns), len(returns) > 0; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); isProgramsOwn(&frame) {
			function := frame.Function[strings.LastIndex(frame.Function, "/")+1:]
			lines = append(lines, Line{File: frame.File, Line: frame.Line, Function: function})
		}
	}
	return lines
}

// isProgramsOwn reports whether a frame is neither Go's nor ferry's. To ferry, its own tests are programs.
func isProgramsOwn(frame *runtime.Frame) bool {
	module, _, _ := strings.Cut(reflect.TypeFor[Stack]().PkgPath(), "/internal/")
	isFerrys := strings.HasPrefix(frame.Function, module+".") || strings.HasPrefix(frame.Function, module+"/")
	return frame.Function != "" && !strings.HasPrefix(frame.Function, "runtime.") && frame.Function != "testing.tRunner" &&
		(!isFerrys || strings.HasSuffix(frame.File, "_test.go"))
}
