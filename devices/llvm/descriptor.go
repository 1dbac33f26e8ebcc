//go:build linux && amd64 && cgo

package llvm

import (
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/raw"
)

// A table is a file's entries as the library gets them.
//
// The library finds kernels and variables by their host addresses, and never forgets a variable's.
// But an inline function has one address in two files, and a library may be opened where a closed one was. So
// each kernel, and each variable whose address the library has seen, gets an address that is its alone.
type table struct {
	entries                       []abi.Entry
	kernels, variables, functions map[string]uintptr // by name
}

type span struct{ begin, end uintptr }

// claims are the host bytes that the library has mapped.
type claims []span

// take reports whether the bytes were free.
func (c *claims) take(address uintptr, size uint64) bool {
	wanted := span{address, address + uintptr(size)}
	at, _ := slices.BinarySearchFunc(*c, wanted, func(s, wanted span) int {
		if s.end <= wanted.begin {
			return -1
		}
		return 1
	})
	if at < len(*c) && (*c)[at].begin < wanted.end {
		return false
	}
	*c = slices.Insert(*c, at, wanted)
	return true
}

func newTable(entries []abi.Entry, claimed *claims) *table {
	t := &table{kernels: map[string]uintptr{}, variables: map[string]uintptr{}, functions: map[string]uintptr{}}
	var indirect []abi.Entry
	seen := map[string]bool{}
	for _, e := range entries {
		if seen[e.Name] {
			continue
		}
		switch seen[e.Name] = true; e.Kind {
		case abi.Kernel:
			e.Address = keep[byte](0)
			t.kernels[e.Name] = e.Address
		case abi.Variable:
			if !claimed.take(e.Address, e.Size) {
				e.Address = keep(raw.Bytes(e.Address, e.Size)...) // where memory is unified, the library reads the value
			}
			t.variables[e.Name] = e.Address
		case abi.Function:
			// Kernels translate the true address. Small functions lie too close together to be looked up by it.
			indirect = append(indirect, e)
			e.Address = keep[uint64](0)
			t.functions[e.Name] = e.Address
		case abi.VirtualTable:
			indirect = append(indirect, e)
			continue
		}
		t.entries = append(t.entries, e)
	}
	for _, e := range indirect {
		claimed.take(e.Address, e.Size)
	}
	t.entries = append(t.entries, indirect...)
	return t
}

// describe returns a descriptor of some of a file's images, with the given entries.
func (l *library) describe(file *platform.File, images []span, entries []abi.Entry, requires []abi.Requires) uintptr {
	// 20 changed the layout, and vendors' libraries of that number may have either.
	isShort := l.major > 0 && l.major < 20 || l.major <= 20 && file.HasShortEntries
	encoded := abi.EncodeEntries(entries, requires, isShort, func(name string) uintptr { return keep([]byte(name + "\x00")...) })
	begin := keep(encoded...)
	all := span{begin, begin + uintptr(len(encoded))}
	var records []span
	for _, image := range images {
		records = append(records, image, all)
	}
	return keep(uintptr(len(images)), keep(records...), all.begin, all.end)
}

// lasting returns where the library can read an image for as long as the process lives.
func lasting(file *platform.File, image []byte) span {
	begin := uintptr(unsafe.Pointer(unsafe.SliceData(image)))
	if !file.IsPermanent {
		begin = keep(image...)
	}
	return span{begin, begin + uintptr(len(image))}
}
