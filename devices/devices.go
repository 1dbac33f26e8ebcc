// Package devices defines what ferry asks of a device driver.
//
// The contract is that of a GPU: work goes onto in-order queues, a call may
// return before its work has run, and an event tells when it has. Mapping,
// ordering between queues and attached pointers are the runtime's business. A
// panic in a call of a Driver, an Image, a Queue or an Event counts as its failure.
package devices

import "errors"

// Addr is an address in a device's memory. It may equal a host address by
// chance, so equality with one means nothing.
type Addr uint64

// MaxAlign is the strictest alignment that an allocation can have.
const MaxAlign = 4096

// ErrOutOfMemory is wrapped by the error of an allocation that does not fit.
var ErrOutOfMemory = errors.New("out of device memory")

// Info describes a device.
type Info struct {
	Kind string // the driver's name, such as "host"
	Name string // for people
	UID  string // distinct for each device of a machine
	// Architecture is what its images are built for, such as "sm_90".
	Architecture string

	// Immediate promises that every Queue method finishes its work before it
	// returns, and that any goroutine can do that work cheaply.
	Immediate bool
	// SharesHostMemory says that kernels can follow ordinary host pointers.
	SharesHostMemory bool
}

// A Driver runs one device. The device's actor makes every call but Info and
// NewQueue, one at a time; those two must be safe for concurrent use.
type Driver interface {
	Info() Info
	// Open prepares the device. It precedes every call but Info.
	Open() error
	// Load makes an instance of a compiled image, with variables of its own.
	Load(image []byte) (Image, error)
	NewQueue() (Queue, error)
	// Close releases all the device's memory. Its queues are already closed.
	Close() error
}

// An Image is compiled code that has been loaded on a device.
type Image interface {
	Kernel(name string) (Kernel, error)
	Variable(name string) (Addr, error)
	Unload() error
}

// A Kernel is code that a Queue can launch. Each driver knows its own kinds.
type Kernel interface {
	Name() string
}

// Launch holds the arguments and the shape of one run of a kernel.
type Launch struct {
	Args []uint64 // one word each
	// Teams and the Threads of each have up to three dimensions. A first size of 0
	// leaves the choice to the driver, and a later one means 1.
	Teams, Threads [3]uint32
	Trips          uint64 // iterations of the kernel's loop, 0 if unknown
	SharedBytes    uint32 // scratch memory per team
	// OpenMP says that the kernel is a target region, which takes an argument from the driver before Args.
	// It is for those who call a driver themselves: ferry's own regions say so in another way.
	OpenMP bool
}

// A Queue runs copies and kernels in the order of the calls. One goroutine uses
// it at a time. Host memory that is given to it stays valid and untouched until
// a later Record has reported the work done.
type Queue interface {
	// Alloc returns a block, which the device's other queues may use once the next
	// Record has reported. Its address is not 0, and is aligned to the largest power
	// of two, up to MaxAlign, that divides size.
	Alloc(size uint64) (Addr, error)
	// Free takes back a block, from any queue, that no unfinished work uses.
	Free(block Addr, size uint64)

	Upload(dst Addr, src []byte) error
	Download(dst []byte, src Addr) error
	// Copy moves bytes within the device.
	Copy(dst, src Addr, size uint64) error
	Fill(dst Addr, value byte, size uint64) error
	Launch(kernel Kernel, launch *Launch) error

	// Record returns an event that follows all the work so far, or nil if that
	// work is already done. The queue is given no more until the event has ended.
	// If Record or the event fails, none of that work may touch memory afterwards.
	Record() (Event, error)
	Close() error
}

// An Event marks a point in a Queue. Its outcome is the first failure since the
// previous Record. The event of a Record gets one call of one of its methods.
type Event interface {
	// Wait returns the outcome once the work before the event has ended.
	Wait() error
	// Notify arranges one call of done with the outcome, from any goroutine.
	Notify(done func(error))
}

// Marker is an extra of a Queue. It spares a region from waiting between its
// uploads and its kernel.
type Marker interface {
	// Mark returns an event that follows the work so far, and lets more be given at
	// once. Any goroutine may use the event any number of times, even after the
	// queue is closed. After the next Mark it may report late.
	Mark() (Event, error)
}

// Peers is an extra of a Queue that can copy from the other devices of its Kind.
type Peers interface {
	CopyFrom(dst Addr, peer Driver, src Addr, size uint64) error
}

// HostMemory is an extra of a Driver whose kernels can reach some host memory and
// not all. Its methods are safe for concurrent use once the driver is open.
type HostMemory interface {
	// AllocPinned and AllocManaged return memory that both sides can use. The
	// first stays on the host, and the second moves to the side that uses it.
	AllocPinned(size uint64) (Addr, error)
	AllocManaged(size uint64) (Addr, error)
	FreePinned(block Addr) error
	FreeManaged(block Addr) error
	// Pin makes the program's own memory quicker to copy, until Unpin.
	Pin(address uintptr, size uint64) error
	Unpin(address uintptr) error
	// Reaches reports whether kernels can use the given host bytes.
	Reaches(address uintptr, size uint64) bool
}

// Interop is an extra of a Queue that belongs to a runtime which programs can call too.
type Interop interface {
	// Native returns the queue's handles. Until it is closed, each Record
	// also follows the work that the program has put on it.
	Native() Native
}

// Native holds the handles that an OpenMP interop object gives out.
type Native struct {
	Runtime, Vendor         int // as OpenMP's additional definitions number them
	Device, Context, Stream uintptr
	Platform                uintptr // 0 if the runtime has no such thing
}
