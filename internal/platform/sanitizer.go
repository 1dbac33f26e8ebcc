package platform

import "github.com/ferry/ferry/devices"

// A Sanitizer is AddressSanitizer, ThreadSanitizer or valgrind. It knows the blocks and sees the accesses of these methods.
type Sanitizer interface {
	// Alloc returns 0 if there is no memory.
	Alloc(size, align uint64) devices.Addr
	Free(block devices.Addr)
	Copy(dst, src []byte)
	Fill(dst devices.Addr, value byte, size uint64)
	// Forbid makes any access to a part of a block an error.
	Forbid(begin devices.Addr, size uint64)
	// FindsRaces reports whether it must see how threads wait for each other. It can only for libomp's.
	FindsRaces() bool
	// Order tells it that what this thread has done precedes whatever comes next in Go. The methods for blocks do so too.
	Order()
}
