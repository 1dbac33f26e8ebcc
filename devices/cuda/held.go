//go:build linux && cgo

package cuda

// #include "call.h"
import "C"

import "fmt"

// A call into C costs more than all else that a small region does on the host. So a stream holds its
// work back until somebody could wait for it, and then makes those calls in one (bench --null-gpu).
type held struct {
	calls     [maxHeld]C.struct_ferry_cuda_call
	functions [maxHeld]*function
	count     int
	launch    *start // if one of the calls is a launch, which reads its arguments from there
}

// maxHeld is small, so that the device starts on a long batch while the host prepares the rest.
const maxHeld = 6

// hold adds a call, and returns its arguments for the caller to set. There must be room.
func (h *held) hold(f *function) *[11]C.uintptr_t {
	call := &h.calls[h.count]
	call.function, h.functions[h.count] = C.uintptr_t(f.address), f
	h.count++
	return &call.args
}

// holdCall holds a call of up to three arguments, and then the stream's handle.
func (s *stream) holdCall(f *function, args []uintptr) error {
	held := s.held.hold(f)
	for i, arg := range args {
		held[i] = C.uintptr_t(arg)
	}
	held[len(args)] = C.uintptr_t(s.handle)
	return s.releaseIfFull()
}

func (s *stream) holdLaunch(l *start, params uintptr) error {
	args := s.held.hold(cuLaunchKernel)
	args[0], args[7], args[8], args[9], args[10] = C.uintptr_t(l.kernel.handle), C.uintptr_t(l.shared), C.uintptr_t(s.handle), C.uintptr_t(params), 0
	for i := range 3 {
		args[1+i], args[4+i] = C.uintptr_t(l.grid[i]), C.uintptr_t(l.block[i])
	}
	s.held.launch = l
	return s.releaseIfFull()
}

func (s *stream) releaseIfFull() error {
	if s.held.count < maxHeld {
		return nil
	}
	return s.release()
}

// release makes the calls that have been held, and drops those after one that fails.
func (s *stream) release() error {
	h := &s.held
	count, launch := h.count, h.launch
	if h.count, h.launch = 0, nil; count == 0 {
		return nil
	}
	failed, code := s.callAll(&h.calls[0], count)
	switch {
	case code == 0:
		return nil
	case h.functions[failed] == cuLaunchKernel:
		return launch.failure(&driverError{cuLaunchKernel, code})
	}
	return &driverError{h.functions[failed], code}
}

func (l *start) failure(cause error) error {
	return fmt.Errorf("launch %v blocks of %v threads with %d shared bytes: %w", l.grid, l.block, l.shared, cause)
}
