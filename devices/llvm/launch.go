//go:build linux && amd64 && cgo

package llvm

import (
	"fmt"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/platform"
)

// A kernel implements platform.ForeignKernel.
type kernel struct {
	device *device
	name   string
	id     uintptr
}

func (k *kernel) Name() string { return k.name }
func (k *kernel) ID() uintptr  { return k.id }

func (k *kernel) Bind(region *platform.Region, given *devices.Launch) (func() error, error) {
	l := new(launch)
	return l.run, l.set(k, region, given)
}

// A launch is one call of __tgt_target_kernel. Each argument is a literal, so the library maps nothing.
type launch struct {
	kernel              *kernel
	words, sizes, types []uint64
	record              kernelArgs // the library changes it
}

type kernelArgs struct {
	version, count                              uint32
	bases, begins, sizes, types, names, mappers uintptr
	trips, flags                                uint64
	teams, threads                              [3]uint32
	sharedBytes                                 uint32
}

func (l *launch) set(k *kernel, region *platform.Region, given *devices.Launch) error {
	// The library tells by the version where the kernel takes its own argument. clang 18's version says "nowhere", wrongly.
	version := max(region.Launch.Version, 2)
	l.kernel, l.words = k, append(l.words[:0], given.Args...)
	switch major := k.device.major; region.Launch.RuntimeArgument {
	case clang.First:
		version = max(version, 3)
	case clang.Last:
		if l.words = append(l.words, 0); major != 0 && major < 23 {
			return fmt.Errorf("it is from clang 23 or later, and %q is older", k.device.path)
		}
	}
	const literalParameter = 0x120
	for len(l.types) < len(l.words) {
		l.sizes, l.types = append(l.sizes, 8), append(l.types, literalParameter)
	}
	address := func(words []uint64) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(words))) } // l keeps them, on the heap
	l.record = kernelArgs{
		version: version, count: uint32(len(l.words)), bases: address(l.words), begins: address(l.words), sizes: address(l.sizes), types: address(l.types),
		trips: given.Trips, flags: uint64(region.Flags), teams: given.Teams, threads: given.Threads, sharedBytes: given.SharedBytes,
	}
	return nil
}

func (l *launch) run() error { return l.kernel.device.cuda.within(l.call) }

func (l *launch) call() error {
	d, r := l.kernel.device, &l.record
	status, err := d.run(d.launch, &arguments{d.nowhere, uintptr(d.number), uintptr(r.teams[0]), uintptr(r.threads[0]), l.kernel.id, uintptr(unsafe.Pointer(r))})
	return succeeds("launch it", status, err)
}
