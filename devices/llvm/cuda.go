//go:build linux && amd64 && cgo

package llvm

import (
	"runtime"
	"sync"
	"unsafe"

	"github.com/ferry/ferry/devices"
)

// A cudaContext asks NVIDIA's driver for what the CUDA plugin does not give.
//
// The plugin sets the thread's context for a copy or an allocation, but not for a launch, and ferry may have
// pooled the first two or made them on another thread. Its interop objects cannot be waited for, and
// in 22 they crash if some GPU has no number.
type cudaContext struct {
	*device
	id func() uintptr // 0 if it is unknown

	getCurrent, setCurrent, getDevice, createStream, synchronize function
}

// newCUDAContext returns nil for another kind of device.
func newCUDAContext(d *device) *cudaContext {
	if d.family != nvidiaFamily {
		return nil
	}
	c := &cudaContext{
		device: d, getCurrent: d.findAnywhere("cuCtxGetCurrent"), setCurrent: d.findAnywhere("cuCtxSetCurrent"), getDevice: d.findAnywhere("cuCtxGetDevice"),
		createStream: d.findAnywhere("cuStreamCreate"), synchronize: d.findAnywhere("cuStreamSynchronize"),
	}
	c.id = sync.OnceValue(c.find)
	return c
}

// find sees which context an allocation leaves behind. The plugin pools no pinned one.
func (c *cudaContext) find() (id uintptr) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if block, err := c.AllocPinned(1); err == nil {
		_, _ = c.call(c.getCurrent, uintptr(unsafe.Pointer(&id)))
		_ = c.FreePinned(block)
	}
	return id
}

// enter leaves the context current on this thread, where a program may go on to call cuBLAS. c may be nil.
func (c *cudaContext) enter() {
	if c != nil && c.id() != 0 {
		_, _ = c.call(c.setCurrent, c.id())
	}
}

// within calls work on a thread that has the context. c may be nil.
func (c *cudaContext) within(work func() error) error {
	if c != nil {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		c.enter()
	}
	return work()
}

func (c *cudaContext) newInterop() *interop {
	const cuda, nvidia, nonBlocking = 1, 11, 1
	o, handle := &interop{Native: devices.Native{Runtime: cuda, Vendor: nvidia, Context: c.id()}}, int32(0)
	_ = c.within(func() error { // a handle that cannot be had stays 0
		_, _ = c.call(c.getDevice, uintptr(unsafe.Pointer(&handle)))
		_, _ = c.call(c.createStream, uintptr(unsafe.Pointer(&o.Stream)), nonBlocking)
		return nil
	})
	o.Device, o.await = uintptr(handle), func() error {
		return c.within(func() error {
			status, err := c.call(c.synchronize, o.Stream)
			return succeeds("finish the work on an interop object's stream", status, err)
		})
	}
	return o
}
