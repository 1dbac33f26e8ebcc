// Package pool holds the parts that the drivers' allocators share.
package pool

import (
	"math/bits"
	"sync/atomic"
)

// Class returns the smallest class of blocks that holds size bytes.
//
// Sizes go in steps of 16 bytes up to 128, and then in four steps per doubling.
// A class is thus a multiple of any power of two that divides a size in it, which
// is what keeps blocks aligned.
func Class(size uint64) int {
	if size <= 128 {
		return int(max(size, 1)-1) / 16
	}
	top := bits.Len64(size-1) - 1
	return 4*(top-6) + int((size-1)>>(top-2))
}

// ClassSize returns the size of a class's blocks.
func ClassSize(class int) uint64 {
	if class < 8 {
		return uint64(class+1) * 16
	}
	return uint64(class%4+5) << (class/4 + 3)
}

// A Stack is lock-free. Its nodes are never reused, so the collector rules out ABA.
type Stack[T any] struct{ top atomic.Pointer[node[T]] }

type node[T any] struct {
	value T
	next  *node[T]
}

// Push adds a value.
func (s *Stack[T]) Push(value T) {
	n := &node[T]{value, s.top.Load()}
	for !s.top.CompareAndSwap(n.next, n) {
		n.next = s.top.Load()
	}
}

// Pop takes the newest value, or returns the zero value if there is none.
func (s *Stack[T]) Pop() (value T) {
	for n := s.top.Load(); n != nil; n = s.top.Load() {
		if s.top.CompareAndSwap(n, n.next) {
			return n.value
		}
	}
	return value
}
