// Package host is the driver for devices that run on the host's own processors.
//
// Their memory is apart from the program's and from the Go heap, so a missing
// map shows as it would on a GPU. They load x86-64 ELF images where cgo is
// available, and run Go kernels everywhere.
package host

import (
	"fmt"
	"math"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/raw"
)

const usualDevices = 4

// Drivers returns the usual host devices. There are four, as with LLVM. What one frees
// serves the others, and their memory is released when the last of them closes.
func Drivers() []devices.Driver { return newDrivers(usualDevices, newHeap(followsUse), imageStore{}) }

func newDrivers(count int, shared *heap, images imageStore) (drivers []devices.Driver) {
	for index := range count {
		drivers = append(drivers, &driver{index: index, heap: shared, images: images})
	}
	return drivers
}

// A Runner is a kernel that a host device can launch.
type Runner interface {
	devices.Kernel
	// Run returns when the kernel has ended.
	Run(launch *devices.Launch) error
}

type driver struct {
	index  int
	heap   *heap
	images imageStore
}

// An imageStore says where images are kept for the tools that read their symbols. The zero one keeps them in memory.
type imageStore struct {
	folder      string
	isTemporary bool // a file is removed from the folder once it is loaded
	holdsAll    bool // every image keeps its descriptor
}

// New returns the driver of the host device with the given index.
func New(index int) devices.Driver { return &driver{index: index, heap: newHeap(followsUse)} }

func (d *driver) Info() devices.Info {
	return devices.Info{
		Kind: kind, Name: fmt.Sprint("host device ", d.index), UID: fmt.Sprint("host-", d.index),
		Architecture: platform.HostArchitecture, Immediate: true, SharesHostMemory: true,
	}
}

func (d *driver) Open() error {
	d.heap.open()
	return nil
}

func (d *driver) NewQueue() (devices.Queue, error) { return &hostQueue{cache{heap: d.heap}}, nil }

func (d *driver) Close() error { return d.heap.close() }

// ReleaseIdleMemory implements platform.Pausing.
func (d *driver) ReleaseIdleMemory() { d.heap.releaseIdle() }

// TeamMemoryLimit implements platform.TeamMemory. A team's memory comes from the heap, so any size that a launch can ask for fits.
func (d *driver) TeamMemoryLimit() uint32 { return math.MaxUint32 }

// A hostQueue does each piece of work at once, on the calling goroutine.
type hostQueue struct{ cache }

func (q *hostQueue) Upload(dst devices.Addr, src []byte) error {
	move(raw.Bytes(dst, uint64(len(src))), src)
	return nil
}

func (q *hostQueue) Download(dst []byte, src devices.Addr) error {
	move(dst, raw.Bytes(src, uint64(len(dst))))
	return nil
}

func (q *hostQueue) Copy(dst, src devices.Addr, size uint64) error {
	if src < dst && dst < src+devices.Addr(size) {
		copy(raw.Bytes(dst, size), raw.Bytes(src, size)) // pieces in order would overwrite their source
	} else {
		move(raw.Bytes(dst, size), raw.Bytes(src, size))
	}
	return nil
}

// CopyFrom implements devices.Peers. The host devices are in one address space.
func (q *hostQueue) CopyFrom(dst devices.Addr, _ devices.Driver, src devices.Addr, size uint64) error {
	return q.Copy(dst, src, size)
}

func (q *hostQueue) Fill(dst devices.Addr, value byte, size uint64) error {
	rest := raw.Bytes(dst, size)
	pattern := rest[:min(size, 16<<10)]
	if value == 0 {
		clear(pattern)
	} else {
		for i := range pattern {
			pattern[i] = value
		}
	}
	for rest = rest[len(pattern):]; len(rest) > 0; {
		rest = rest[movePiece(rest, pattern):]
	}
	return nil
}

func (q *hostQueue) Launch(kernel devices.Kernel, launch *devices.Launch) error {
	runner, ok := kernel.(Runner)
	if !ok {
		return fmt.Errorf("kernel %s was not built for a host device", kernel.Name())
	}
	return runner.Run(launch)
}

func (q *hostQueue) Record() (devices.Event, error) { return nil, nil }

func (q *hostQueue) Close() error {
	q.flush()
	return nil
}

// A copy cannot be preempted, and the collector stops every other thread while
// it waits for one. Pieces of this size take under a millisecond.
const maxPiece = 4 << 20

func move(dst, src []byte) {
	for len(src) > maxPiece {
		n := movePiece(dst, src[:maxPiece])
		dst, src = dst[n:], src[n:]
	}
	copy(dst, src)
}

// movePiece is a call of its own because a call is a preemption point.
//
//go:noinline
func movePiece(dst, src []byte) int { return copy(dst, src) }
