// Package raw reads and writes memory outside the Go heap: a C program's data
// and the host device's storage. Such memory never moves, and its owner, not
// the collector, decides how long it lives.
package raw

import "unsafe"

// Address is any integer type that holds an address.
type Address interface{ ~uintptr | ~uint64 }

// Pointer returns the T at addr.
func Pointer[T any, A Address](addr A) *T {
	return (*T)(unsafe.Add(nil, addr))
}

// Slice returns the n values of type T that start at addr.
func Slice[T any, A Address](addr A, n int) []T {
	return unsafe.Slice(Pointer[T](addr), n)
}

// Bytes returns the size bytes at addr.
func Bytes[A Address](addr A, size uint64) []byte {
	return unsafe.Slice(Pointer[byte](addr), size)
}

// A Box is the two words of an interface value.
type Box struct{ Type, Data uintptr }

// Boxed returns those of a value. Values with the same
// words are equal. Comparing those takes no call, and unlike == it cannot panic.
func Boxed[Interface any](value *Interface) Box {
	return *(*Box)(unsafe.Pointer(value))
}

// String copies the NUL-terminated string at addr. Address 0 gives "".
func String[A Address](addr A) string {
	if addr == 0 {
		return ""
	}
	var length uint64
	for *Pointer[byte](addr + A(length)) != 0 {
		length++
	}
	return string(Bytes(addr, length))
}
