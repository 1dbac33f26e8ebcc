package mapping

import "github.com/ferry/ferry/internal/raw"

// A Directive is a kind of construct. A target data region is an EnterData and an ExitData.
type Directive uint8

// The directives.
const (
	EnterData Directive = iota
	ExitData
	Update
	Region
)

// A Row is a list item as a compiler lowers it, or one component that a mapper makes of it.
type Row struct {
	Base, Begin HostAddr
	Size        uint64
	Type        Type
	Label       uintptr // tells the caller which variable this is
}

// An Item is storage that a directive names.
type Item struct {
	Range Range
	Base  HostAddr
	Type  Type
	Label uintptr
}

// A Link is a pointer that a directive may have to attach.
type Link struct {
	Slot    Range // the pointer, or the descriptor that starts with it
	Pointee HostAddr
	Type    Type
	Label   uintptr
	// Item is the index of the pointee's item, which the pointer's follows, or -1 if the link came without them.
	Item int32

	length uint64 // of a Go slice or string
}

// A List is one directive in normal form: the rules that decide on its items and
// links need to know nothing of mappers or of compilers. Its buffers are reused.
type List struct {
	Items []Item
	Links []Link
	Types Type // the union of the types of both

	enters, updates bool
	readPointer     func(HostAddr) HostAddr
}

// Reset empties l for a new directive. readPointer returns the value of one of the host's pointers.
func (l *List) Reset(directive Directive, readPointer func(HostAddr) HostAddr) {
	l.Items, l.Links, l.Types, l.readPointer = l.Items[:0], l.Links[:0], 0, readPointer
	l.enters, l.updates = directive == EnterData || directive == Region, directive == Update
}

func (l *List) addItem(base HostAddr, r Range, t Type, label uintptr) {
	it := raw.Extend(&l.Items)
	it.Range, it.Base, it.Type, it.Label = r, base, t, label
	l.Types |= t
}

func (l *List) addLink(slot Range, pointee HostAddr, t Type, label uintptr, item int) {
	if l.enters {
		link := raw.Extend(&l.Links)
		link.Slot, link.Pointee, link.Type, link.Label, link.Item = slot, pointee, t, label, int32(item)
		l.Types |= t & (Always | PtrAndObj)
	}
}

func bytesAt(begin HostAddr, size uint64) Range { return Range{begin, begin + HostAddr(size)} }
