package omp

import (
	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/construct"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// A thread holds what one of the program's threads reuses from call to call, so
// threads share no buffer. The shim hands the number of a thread
// that has ended to the next new one.
type thread struct {
	offload.Thread
	directives []*directive // by abi.Call.Depth
	stacks     event.ThreadStacks
}

func (r *Runtime) thread(number uint64) *thread {
	if threads := *r.threads.Load(); number < uint64(len(threads)) {
		return threads[number]
	}
	return r.newThread(number)
}

func (r *Runtime) newThread(number uint64) *thread {
	r.mu.Lock("registration")
	defer r.mu.Unlock()
	threads := *r.threads.Load()
	for uint64(len(threads)) <= number {
		r.shim.NewThread()
		threads = append(threads, &new(struct {
			thread
			_ [64]byte // keeps threads off one another's cache lines
		}).thread)
	}
	r.threads.Store(&threads)
	return threads[number]
}

// at returns the directive to use for a call.
func (t *thread) at(depth uint64, r *Runtime) *directive {
	for depth >= uint64(len(t.directives)) {
		t.directives = append(t.directives, t.newDirective(r, construct.NewMemo()))
	}
	return t.directives[depth]
}

func (t *thread) newDirective(r *Runtime, memo *construct.Memo) *directive {
	d := &directive{runtime: r, thread: t}
	d.SwapMemo(memo)
	return d
}

// A directive is a construct together with its place in the program.
type directive struct {
	construct.Construct
	runtime *Runtime
	thread  *thread
	device  *offload.Device
	stream  *actors.Stream // the thread's on that device, or nil until it is needed
	call    *abi.Call      // valid until the shim's entry point returns
	kind    abi.Directive
	written

	next      rowCursor
	returns   []returnParam
	arguments []uint64 // empty, with room for those of a kernel that a queue launches
	kernel    *offload.Kernel
	launch    *clang.Launch
	region    platform.Region // the kernel, if a queue launches it
	isFortran bool            // if it has names
	renamed   fortranNames    // room for nameByAddresses
	lookups   lookupCache
	lastSite  *event.Site
}

// Origin implements construct.Source. The label is the address of a map name.
func (d *directive) Origin(label uintptr, _ mapping.Range) *mapping.Origin {
	if label == 0 {
		return nil
	}
	known := &d.cache().names[slotOf(label)]
	if known.label != label {
		origin, found := d.runtime.origins.Load(label)
		if !found {
			origin = &mapping.Origin{Name: abi.ReadName(label)}
			d.runtime.origins.Store(label, origin)
		}
		*known = knownName{label, origin}
	}
	return known.origin
}

// A lookupCache holds the last answers of the registries, until a library is closed.
type lookupCache struct {
	closings uint64
	kernels  [64]knownKernel
	names    [64]knownName
	columns  [64]knownColumn
}

type knownKernel struct {
	id     uintptr
	device *offload.Device
	kernel *offload.Kernel
	entry  uintptr // if the shim runs it
	traits abi.Traits
}

type knownName struct {
	label  uintptr
	origin *mapping.Origin
}

type knownColumn struct {
	address uintptr
	count   int64
	names   *fortranNames // nil if clang has written them
}

func slotOf(address uintptr) uint64 { return uint64(address) * 0x9e3779b97f4a7c15 >> 58 }

func (d *directive) cache() *lookupCache {
	if closings := d.runtime.closings.Load(); closings != d.lookups.closings {
		d.lookups = lookupCache{closings: closings}
	}
	return &d.lookups
}
