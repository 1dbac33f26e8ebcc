package event

import (
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func goHelper() *GoCall { return GoCaller() }

func TestAGoStackHasOnlyTheProgramsCalls(t *testing.T) {
	var calls []*GoCall
	for range 2 {
		calls = append(calls, goHelper())
	}
	assert.Same(t, calls[0], calls[1])
	assert.NotSame(t, calls[0], goHelper())

	frames := new(Lines).Frames(&calls[0].Stack)
	require.Len(t, frames, 2)
	assert.Equal(t, Line{File: calls[0].Location.File, Line: calls[0].Location.Line, Function: "event.goHelper"}, frames[0])
	assert.Equal(t, "stack_test.go", filepath.Base(frames[1].File))
	assert.Equal(t, "event.TestAGoStackHasOnlyTheProgramsCalls", frames[1].Function)
	assert.Nil(t, new(Lines).Frames(nil))
}

// A fakeThread has a stack of words, and frames that are described by their places in it.
type fakeThread struct {
	words   [64]uintptr
	frames  []Frame
	unwinds int
	stacks  ThreadStacks
}

func (f *fakeThread) at(index int) uintptr { return uintptr(unsafe.Pointer(&f.words[index])) }

// enter makes the stack of an entry point whose frame is word 8, and which has saved the base pointer in word 9.
// Each call is the index of a return address and its value.
func (f *fakeThread) enter(basePointer uintptr, calls ...[2]int) []uintptr {
	f.words[9], f.frames = basePointer, []Frame{{1, f.at(8), 1}}
	for _, c := range calls {
		f.words[c[0]] = uintptr(c[1])
		f.frames = append(f.frames, Frame{uintptr(c[1]), f.at(c[0] + 1), basePointer})
	}
	return f.stacks.Current(f.at(8), f.words[10], func(frames []Frame) int {
		f.unwinds++
		return copy(frames, f.frames)
	}).Returns
}

var thread *fakeThread // keeps it off the goroutine's stack, which moves

func TestAStackIsUnwoundOnlyWhenItIsNew(t *testing.T) {
	thread = new(fakeThread)
	for range 3 {
		assert.Equal(t, []uintptr{100, 200, 300}, thread.enter(0, [2]int{10, 100}, [2]int{20, 200}, [2]int{30, 300}))
		assert.Equal(t, []uintptr{100, 200, 301}, thread.enter(0, [2]int{10, 100}, [2]int{20, 200}, [2]int{30, 301}))
		assert.Equal(t, []uintptr{100, 201, 300}, thread.enter(0, [2]int{10, 100}, [2]int{20, 201}, [2]int{40, 300}))
	}
	assert.Equal(t, 3, thread.unwinds)

	NoteClosing()
	thread.enter(0, [2]int{10, 100}, [2]int{20, 200}, [2]int{30, 300})
	assert.Equal(t, 4, thread.unwinds)
}

func TestAFrameOfVaryingSizeIsNotTakenForAnEarlierOne(t *testing.T) {
	thread = new(fakeThread)
	for range 2 {
		assert.Equal(t, []uintptr{100, 200}, thread.enter(thread.at(19), [2]int{10, 100}, [2]int{20, 200}))
		assert.Equal(t, []uintptr{100, 201}, thread.enter(thread.at(29), [2]int{10, 100}, [2]int{30, 201}), "word 20 is still there")
	}
	assert.Equal(t, 2, thread.unwinds)
}
