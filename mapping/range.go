// Package mapping holds the table of host ranges that are mapped to a device,
// their reference counts, and OpenMP's map rules.
//
// Lookups, inserts, removals and count changes are lock-free: a goroutine that
// stops in the middle of one holds up no other. So are the lending and the parking
// of entries, which are for ferry's own constructs.
//
// The rules, in the files rules_*.go, change no entry and touch no device. They take two steps.
// A [List] turns a directive's rows into items and links, and there the compilers' habits end. Then
// each item and link is decided from the entries that it finds. A rule's comment names its
// section of the specification, and the script in testdata that shows it at work.
package mapping

import "fmt"

// HostAddr is a host address used as a key. It keeps nothing alive.
type HostAddr uintptr

// AddressLimit bounds the addresses that a Table can hold. It is the size of
// the largest address space that x86-64 or arm64 gives a process.
const AddressLimit HostAddr = 1 << 57

// Range is the half-open range of host addresses [Begin, End).
type Range struct{ Begin, End HostAddr }

// Size returns the number of bytes in r.
func (r Range) Size() uint64 { return uint64(r.End - r.Begin) }

// Overlaps reports whether r and o, neither of them empty, share a byte.
func (r Range) Overlaps(o Range) bool { return r.Begin < o.End && o.Begin < r.End }

// Contains reports whether o lies within r. An empty o counts as the byte at its address.
func (r Range) Contains(o Range) bool {
	return r.Begin <= o.Begin && o.Begin < r.End && o.End <= r.End
}

// Intersect returns the bytes that r shares with o, which it must overlap.
func (r Range) Intersect(o Range) Range { return Range{max(r.Begin, o.Begin), min(r.End, o.End)} }

// Hull returns the smallest range that holds both r and o.
func (r Range) Hull(o Range) Range { return Range{min(r.Begin, o.Begin), max(r.End, o.End)} }

func (r Range) String() string { return fmt.Sprintf("[%#x, %#x)", r.Begin, r.End) }
