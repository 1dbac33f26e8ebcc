//go:build linux && cgo

package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/internal/gpumem"
	"github.com/ferry/ferry/internal/trace/probe"
)

// Drivers returns a driver for each GPU, or says why there is none. Each is also a
// [devices.HostMemory] once it is open.
func Drivers() ([]devices.Driver, error) {
	if err := loadLibrary(); err != nil {
		return nil, err
	}
	count, err := get[int32](noContext, cuDeviceGetCount)
	if err == nil && count == 0 {
		err = errors.New("the NVIDIA driver finds no GPU")
	}
	drivers := make([]devices.Driver, count)
	for i := 0; i < len(drivers) && err == nil; i++ {
		drivers[i], err = describe(i)
	}
	if err != nil {
		return nil, err
	}
	return drivers, nil
}

// A device is one GPU, used through its primary context.
type device struct {
	context
	handle uintptr
	info   devices.Info

	maxGrid, warp, residentWarps uint32
	blockShared                  uint32 // the shared memory that a block may have without asking
	totalMemory                  uint64
	keptBlock                    int // see gpumem.NewPool
	// spawn starts each of the driver's goroutines. They deliver downloads, and run the callbacks of events.
	spawn func(run func())

	pool      *gpumem.Pool
	peers     probe.Registry[uintptr, struct{}] // those that direct access has been asked for
	limitsSet sync.Once
	streams   atomic.Int32

	_        [64]byte
	spinning atomic.Int32 // threads in cuStreamSynchronize
}

func describe(ordinal int) (*device, error) {
	handle, err := get[int32](noContext, cuDeviceGet, uintptr(ordinal))
	if err != nil {
		return nil, err
	}
	d := &device{handle: uintptr(handle), keptBlock: -1, spawn: func(run func()) { go run() }, peers: probe.NewRegistry[uintptr, struct{}]("peers")}
	attribute := func(which uintptr) uint32 {
		value, failure := get[uint32](noContext, cuDeviceGetAttribute, which, d.handle)
		err = errors.Join(err, failure)
		return value
	}
	d.maxGrid, d.warp = attribute(deviceMaxGrid), max(attribute(deviceWarpSize), 1)
	d.blockShared = attribute(deviceBlockShared)
	d.residentWarps = attribute(deviceProcessors) * attribute(deviceProcessorThreads) / d.warp

	name, nameErr := get[[256]byte](noContext, cuDeviceGetName, 255, d.handle)
	id, idErr := get[[16]byte](noContext, cuDeviceGetUUID, d.handle)
	memory, memoryErr := get[uint64](noContext, cuDeviceTotalMem, d.handle)
	text, _, _ := bytes.Cut(name[:], []byte{0})
	d.totalMemory = memory
	d.info = devices.Info{
		Kind: kind, Name: string(text), UID: fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
		Architecture:     fmt.Sprintf("sm_%d%d", attribute(deviceMajor), attribute(deviceMinor)),
		SharesHostMemory: attribute(devicePageableAccess) != 0,
	}
	return d, errors.Join(err, nameErr, idErr, memoryErr)
}

func (d *device) Info() devices.Info { return d.info }

// servePrograms, before Open, makes the device behave as under LLVM's libomptarget. A thread is left with
// the context of the GPU that it last used, as programs go on to call cuBLAS or MPI there.
func (d *device) servePrograms(g *gpus) {
	d.staysCurrent, d.keptBlock, d.spawn = true, g.keptBlock, g.spawn
}

// TeamMemoryLimit implements platform.TeamMemory.
func (d *device) TeamMemoryLimit() uint32 { return d.blockShared }

func (d *device) Open() (err error) {
	d.pool = gpumem.NewPool(gpumem.Source{
		Alloc: func(size uint64) (devices.Addr, error) {
			return get[devices.Addr](d.context, cuMemAlloc, uintptr(size))
		},
		Free: d.free, Align: 256, Bytes: d.totalMemory,
	}, d.keptBlock)
	d.id, err = get[uintptr](noContext, cuDevicePrimaryCtxRetain, d.handle)
	return err
}

// ReleaseIdleMemory implements platform.Pausing.
func (d *device) ReleaseIdleMemory() { d.pool.Trim() }

// Close frees block by block, as the program may hold the context too.
func (d *device) Close() error {
	return errors.Join(unlessSticky(d.pool.Close()), unlessSticky(noContext.call(cuDevicePrimaryCtxRelease, d.handle)))
}

// unlessSticky drops the error of cleaning up after a fault, which has been reported already.
func unlessSticky(err error) error {
	if failure, ok := errors.AsType[*driverError](err); ok && isSticky(failure.code) {
		return nil
	}
	return err
}

// reach asks for direct access to a peer. Without it, the driver copies through the host.
func (d *device) reach(peer *device) {
	if _, asked := d.peers.Load(peer.id); asked {
		return
	}
	if can, _ := get[int32](noContext, cuDeviceCanAccessPeer, d.handle, peer.handle); can != 0 {
		_ = d.call(cuCtxEnablePeerAccess, peer.id, 0)
	}
	d.peers.Store(peer.id, struct{}{})
}

func (d *device) AllocPinned(size uint64) (devices.Addr, error) {
	return get[devices.Addr](d.context, cuMemHostAlloc, uintptr(size), hostPortableMapped)
}

func (d *device) AllocManaged(size uint64) (devices.Addr, error) {
	return d.pool.Retrying(func(size uint64) (devices.Addr, error) {
		return get[devices.Addr](d.context, cuMemAllocManaged, uintptr(size), attachGlobal)
	}, size)
}

func (d *device) FreePinned(block devices.Addr) error { return d.call(cuMemFreeHost, uintptr(block)) }

func (d *device) FreeManaged(block devices.Addr) error { return d.free(block) }

func (d *device) free(block devices.Addr) error { return d.call(cuMemFree, uintptr(block)) }

func (d *device) Pin(address uintptr, size uint64) error {
	return d.call(cuMemHostRegister, address, uintptr(size), hostPortableMapped)
}

func (d *device) Unpin(address uintptr) error { return d.call(cuMemHostUnregister, address) }

func (d *device) Reaches(address uintptr, size uint64) bool {
	for _, at := range []uintptr{address, address + uintptr(max(size, 1)-1)} {
		var onDevice uintptr
		if d.call(cuPointerGetAttribute, uintptr(unsafe.Pointer(&onDevice)), pointerOnDevice, at) != nil || onDevice != at {
			return false
		}
	}
	return true
}
