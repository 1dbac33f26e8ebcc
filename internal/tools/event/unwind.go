package event

import (
	"slices"

	"github.com/ferry/ferry/internal/raw"
)

// A Frame has the registers of a function that is in the middle of a call.
type Frame struct{ Code, StackPointer, BasePointer uintptr }

// An Unwinder gives the frames of the calling thread, the innermost first, and returns their number.
type Unwinder func(frames []Frame) int

const (
	maxFrames = 72      // of which a few are ferry's
	maxForks  = 1 << 16 // for each thread
	wordSize  = 8
)

// ThreadStacks tells which stack one thread has, mostly without unwinding it, which takes 100 ns a frame and more.
//
// A frame's code and stack pointer say where its return address lies, and that address says the
// same of the next frame. So the stacks that begin at one place form a tree, each of whose forks reads one word.
// A frame of varying size also depends on its base pointer, which a callee has saved.
type ThreadStacks struct {
	roots    map[entrance]*fork
	forks    int
	closings uint64
	frames   []Frame
}

type entrance struct{ frame, caller uintptr }

// A fork leads on by the word at an address, or else it is the end and has the stack.
type fork struct {
	address uintptr
	stack   *Stack

	branches map[uintptr]*fork
	// The last branch that was taken.
	word uintptr
	next *fork
}

// Current returns the stack of a thread that is in an entry point, given an address in its frame and its return address.
func (t *ThreadStacks) Current(frame, caller uintptr, unwind Unwinder) *Stack {
	if now := closings.Load(); t.roots == nil || t.closings != now || t.forks > maxForks {
		*t = ThreadStacks{roots: map[entrance]*fork{}, closings: now, frames: make([]Frame, maxFrames)}
	}
	from := entrance{frame, caller}
	for f := t.roots[from]; f != nil; f = f.next {
		if f.address == 0 {
			return f.stack
		} else if word := wordAt(f.address); word != f.word {
			f.word, f.next = word, f.branches[word]
		}
	}
	frames := t.frames[:unwind(t.frames)]
	returns := []uintptr{caller}
	if first := slices.IndexFunc(frames, func(f Frame) bool { return f.Code == caller }); first >= 0 {
		for _, f := range frames[first+1:] {
			returns = append(returns, f.Code)
		}
	}
	stack := StackOf(returns)
	if addresses, isPlain := decidingWords(frames, frame); isPlain {
		t.remember(from, addresses, stack)
	}
	return stack
}

func wordAt(address uintptr) uintptr { return *raw.Pointer[uintptr](address) }

// decidingWords returns the addresses of the words on which the frames beyond the entry point's depend.
// That takes plain calls, which a signal's frame is not.
func decidingWords(frames []Frame, entryPoint uintptr) (addresses []uintptr, isPlain bool) {
	const savedRegisters = 6
	var basePointerAt uintptr
	for i, f := range frames {
		returnAt := f.StackPointer - wordSize
		if i > 0 && f.BasePointer != frames[i-1].BasePointer {
			basePointerAt = 0
			for at := returnAt - savedRegisters*wordSize; at < returnAt; at += wordSize {
				if wordAt(at) == f.BasePointer {
					basePointerAt = at
				}
			}
		}
		if f.StackPointer <= entryPoint {
			continue
		} else if wordAt(returnAt) != f.Code {
			return nil, false
		}
		addresses = append(addresses, returnAt)
		if i+1 < len(frames) && f.BasePointer == frames[i+1].StackPointer-2*wordSize && basePointerAt != 0 {
			addresses = append(addresses, basePointerAt)
		}
	}
	return addresses, true
}

func (t *ThreadStacks) remember(from entrance, addresses []uintptr, stack *Stack) {
	if t.roots[from] == nil {
		t.roots[from] = new(fork)
	}
	f := t.roots[from]
	for _, address := range addresses {
		if f.address != address {
			*f = fork{address: address, branches: map[uintptr]*fork{}}
		}
		if f.word = wordAt(address); f.branches[f.word] == nil {
			f.branches[f.word] = new(fork)
			t.forks++
		}
		f.next = f.branches[f.word]
		f = f.next
	}
	*f = fork{stack: stack}
}
