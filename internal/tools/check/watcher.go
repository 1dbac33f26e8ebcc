package check

import (
	"time"

	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/mapping"
)

// A Span is memory of this process, or of a GPU.
type Span struct{ Begin, End uint64 }

// SpanOf returns the memory between two addresses.
func SpanOf[A ~uint64 | ~uintptr](begin, end A) Span { return Span{uint64(begin), uint64(end)} }

func spanAt[A ~uint64 | ~uintptr](begin A, size uint64) Span {
	return Span{uint64(begin), uint64(begin) + size}
}
func hostSpan(r mapping.Range) Span { return SpanOf(r.Begin, r.End) }

func (s Span) size() uint64            { return s.End - s.Begin }
func (s Span) bytes() []byte           { return raw.Bytes(s.Begin, s.size()) }
func (s Span) has(address uint64) bool { return s.Begin <= address && address < s.End }
func (s Span) contains(o Span) bool    { return s.Begin <= o.Begin && o.End <= s.End }
func (s Span) overlaps(o Span) bool    { return s.Begin < o.End && o.Begin < s.End }
func (s Span) within(o Span) Span {
	begin := max(s.Begin, o.Begin)
	return Span{begin, max(min(s.End, o.End), begin)}
}

// page returns the part of s that lies on its page of that index.
func (s Span) page(index int) Span {
	return spanAt(s.Begin&^(pageSize-1)+uint64(index)*pageSize, pageSize).within(s)
}

func (s Span) pageIndex(address uint64) int { return int(address/pageSize - s.Begin/pageSize) }
func (s Span) pages() int                   { return s.pageIndex(s.End-1) + 1 }

// runs calls do for each stretch of the pages of s that pass a test.
func (s Span) runs(test func(page int) bool, do func(Span)) { s.runsAround(s, test, do) }

// runsAround is runs for the pages that hold a part of s. A strided update has thousands of small parts.
func (s Span) runsAround(part Span, test func(page int) bool, do func(Span)) {
	for page, count := s.pageIndex(part.Begin), s.pageIndex(part.End-1)+1; page < count; page++ {
		if first := page; test(page) {
			for page++; page < count && test(page); {
				page++
			}
			do(Span{s.page(first).Begin, s.page(page - 1).End})
		}
	}
}

// A Watcher sees what a program does with memory, by closing pages. Only the C library has one.
type Watcher interface {
	// Sight says what the calling thread can be shown now.
	Sight() Sight
	// AwaitSightings returns once those that are on their way have reached the checker.
	AwaitSightings()
	// Watch starts a watch of a block, whose sightings carry the id.
	Watch(id uint64, data Span, copies *Copies) Watch
	// WatchPointee starts a watch of host memory that the image of a kernel must not touch.
	WatchPointee(id uint64, pointee Span, kernel uintptr) (Watch, Side)
	// WatchesOver fills ids with those of the blocks that have a host side in a span.
	WatchesOver(host Span, ids []uint64) []uint64
	// Hold keeps memory open, for the checker or for a transfer.
	Hold(Span) (release func())

	// Faults counts the accesses to closed pages. From a limit on, no more steps are made.
	Faults() Faults
	LimitFaults(limit uint64)
	// Abandoned counts the times that suspect pages were opened, for lack of an allowance.
	Abandoned() (onHost, inKernels uint64)

	// BeginDeviceCode and EndDeviceCode bracket a kernel or the loading of an image. One that is followed keeps to one thread.
	BeginDeviceCode(isFollowed, hasPointees bool)
	EndDeviceCode()

	// StorageAt describes the host's storage at an address. Static storage and a stack are given from there on.
	StorageAt(address uint64, mayBeFreed bool) (Owner, Span)
	// FindPointers fills offsets with those of the words that point into the host's storage or into blocks.
	FindPointers(in, blocks Span, offsets []uint64) []uint64
}

// Faults sums the accesses to closed pages.
type Faults struct {
	Count uint64
	Time  time.Duration // without that of the system, before the handler and after the step
	Work  time.Duration // the part of Time in which their threads had a core
}

// Sight is how much a Watcher can see. Each includes those before it.
type Sight uint8

// The sights.
const (
	SeesNothing Sight = iota
	SeesDevices       // pages that only a device has
	SeesHost          // any page, as it makes the program's system calls
	SeesHeap          // and what the program allocates and frees
)

// Owner says whose the host's storage is.
type Owner uint8

// The owners. What a kernel has allocated is Unknown.
const (
	Unknown   Owner = iota
	Allocated       // by malloc or mmap
	Freed
	Static
	OnStack // of the calling thread
)

// A Watch judges the accesses to a block's two sides. A side is nil if memory runs out.
type Watch interface {
	HostSide(Span) Side
	// DeviceSide is told whether the pages are the checker's own, or an image's, which may be read-only.
	DeviceSide(_ Span, isOwn, watchesGuards bool) Side
	// NoteUnfilledHost makes poison on the host a suspect.
	NoteUnfilledHost()
	// Drop makes the watch go on without its block, with a copy of what that held.
	Drop(device []byte)
	End()
}

// A Side is memory whose pages can be closed. The watcher opens a page once nothing there is suspect.
type Side interface {
	Pages() []PageState
	Close(Span) bool
	Open(Span)
	Allow(Allowance)
	// IsLost reports whether the program has freed or remapped the memory.
	IsLost() bool
	Detach()
}

// A PageState is that of one page of a Side.
type PageState struct {
	IsClosed   bool
	WasTouched bool // it has been open since the checker cleared this
	_          bool // it is closed only to writes
}

// An Allowance is the faults that a Side may cause.
type Allowance struct {
	Steps   int // after each of these, the page closes again
	Touches int // and after each of these it stays open
	Writes  int // steps on a page with stale bytes, which stays closed to writes so that they remain suspect
}

// A Sighting is a mistake that the Watcher has seen, or a signal.
type Sighting struct {
	Kind    SightingKind
	Watch   uint64
	Address uint64
	Element uint64 // where the scalar that holds a suspect byte starts, if the access shows it, and else Address
	IsFatal bool   // the process is about to end
	IsCured bool   // the checker sets this to have a faulting access tried again
	Thread  int
	Returns []uintptr // the thread's stack
}

// SightingKind says what a Sighting is of.
type SightingKind uint8

// The kinds of sighting. Those from Crashes on have no watch.
const (
	ReadsStale SightingKind = iota
	ReadsUnfilled
	LeavesBlock
	FollowsPointer
	HostReadsOld
	HostReadsUnfilled
	HostFrees
	Crashes
	OverflowsStack
	Aborts
	IsKilled
)
