//go:build linux && amd64 && cgo

package llvm

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/internal/gpumem"
	"github.com/ferry/ferry/devices/internal/pool"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/raw"
)

// A device is one of the library's.
type device struct {
	*library
	number int
	family string
	info   devices.Info
	spawn  func(run func())
	pool   *gpumem.Pool

	idleInterops pool.Stack[*interop]
	cuda         *cudaContext // nil on any other kind
}

// The starts of the triples that need some care.
const hostFamily, nvidiaFamily, amdFamily = "x86_64", "nvptx64", "amdgcn"

// newDevice describes a device by the image that made the library find it.
func newDevice(f *fallback, number int, image abi.Image) *device {
	d := &device{library: f.library, number: number, family: image.Family(), spawn: f.Go}
	isHost, architecture := d.family == hostFamily, cmp.Or(image.Architecture, d.family)
	if isHost {
		architecture = platform.HostArchitecture
	}
	d.info = devices.Info{
		Kind: platform.FallbackName, Name: fmt.Sprintf("LLVM's %s device %d", d.family, number), UID: fmt.Sprint("LLVM-", number),
		Architecture: architecture, SharesHostMemory: isHost,
	}
	const mallocAlign, addressSpace = 16, 1 << 45
	d.pool = gpumem.NewPool(gpumem.Source{
		Alloc: func(size uint64) (devices.Addr, error) { return d.allocate(d.alloc, size) },
		Free:  func(block devices.Addr) error { return d.release(d.free, block) },
		Align: mallocAlign, Bytes: addressSpace,
	}, f.keptBlock)
	d.cuda = newCUDAContext(d)
	return d
}

func (d *device) Info() devices.Info { return d.info }
func (d *device) Open() error        { return nil }
func (d *device) Close() error       { return d.pool.Close() }

func (d *device) Load([]byte) (devices.Image, error) {
	return nil, fmt.Errorf("%w: LLVM's runtime loads only the images that a program registers", errors.ErrUnsupported)
}

// UID implements platform.Identified. The library has them from 22 on.
func (d *device) UID() string {
	uid, _ := d.call(d.uid, uintptr(d.number))
	return cmp.Or(raw.String(uid), d.info.UID)
}

// TeamMemoryLimit implements platform.TeamMemory. The library knows it from 23 on.
func (d *device) TeamMemoryLimit() uint32 {
	const contentionGroup = 0
	limit, _ := d.call(d.teamMemory, uintptr(d.number), contentionGroup)
	return uint32(limit)
}

// ReleaseIdleMemory implements platform.Pausing.
func (d *device) ReleaseIdleMemory() { d.pool.Trim() }

func (d *device) allocate(alloc function, size uint64) (devices.Addr, error) {
	block, err := d.call(alloc, uintptr(size), uintptr(d.number))
	if err == nil && block == 0 {
		err = fmt.Errorf("%w: LLVM's runtime refuses %d bytes", devices.ErrOutOfMemory, size)
	}
	return devices.Addr(block), err
}

func (d *device) release(free function, block devices.Addr) error {
	if _, err := d.call(free, uintptr(block), uintptr(d.number)); !errors.Is(err, errEnded) {
		return err
	}
	return nil // it has gone with the rest
}

func (d *device) AllocPinned(size uint64) (devices.Addr, error) {
	return d.allocate(d.allocPinned, size)
}

func (d *device) AllocManaged(size uint64) (devices.Addr, error) {
	return d.pool.Retrying(func(size uint64) (devices.Addr, error) { return d.allocate(d.allocShared, size) }, size)
}

func (d *device) FreePinned(block devices.Addr) error  { return d.release(d.freePinned, block) }
func (d *device) FreeManaged(block devices.Addr) error { return d.release(d.freeShared, block) }

func (d *device) Pin(address uintptr, size uint64) error {
	pinned, err := d.call(d.lock, address, uintptr(size), uintptr(d.number))
	if err == nil && pinned == 0 {
		err = fmt.Errorf("LLVM's runtime failed to pin %d bytes at %#x", size, address)
	}
	return err
}

func (d *device) Unpin(address uintptr) error { return d.release(d.unlock, devices.Addr(address)) }

// Reaches is false before 22, whose library cannot be asked.
func (d *device) Reaches(address uintptr, size uint64) bool {
	answer, _ := d.call(d.isAccessible, address, uintptr(size), uintptr(d.number))
	return int32(answer) != 0
}

// onHost stands for the host's number in a copy.
const onHost = -1

func (l *library) copy(dst uintptr, dstDevice int, src uintptr, srcDevice int, size uint64) error {
	l.numbering.RLock()
	defer l.numbering.RUnlock()
	number := func(device int) uintptr {
		if device == onHost {
			return uintptr(l.host)
		}
		return uintptr(device)
	}
	status, err := l.memcpy.enter(0, &arguments{dst, src, uintptr(size), 0, 0, number(dstDevice), number(srcDevice)})
	return succeeds("copy", status, err)
}
