//go:build linux && cgo

package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/cuda/internal/nvptx"
	"github.com/ferry/ferry/internal/abi"
)

// A kernel is a function of a module.
type kernel struct {
	module        *module
	name          string
	handle        uintptr
	environment   nvptx.Environment
	limits        nvptx.Limits
	params        int  // -1 if the driver cannot tell
	isRegionForGo bool // no compiled code works out its launch
}

func (k *kernel) Name() string { return k.name }

func (m *module) Kernel(name string) (devices.Kernel, error) {
	if strings.Contains(name, "\x00") {
		return nil, fmt.Errorf("the image does not define %s", abi.Printable(name))
	}
	var pin pinner
	defer pin.Unpin()
	handle, err := get[uintptr](m.context, cuModuleGetFunction, m.handle, pin.bytes([]byte(name+"\x00")))
	if err != nil {
		return nil, fmt.Errorf("find kernel %s: %w", name, err)
	}
	k := &kernel{module: m, name: name, handle: handle, environment: m.image.Kernels[name], params: -1}
	k.limits.Teams, k.limits.Warp = m.maxGrid, m.warp
	static, staticErr := get[uint32](m.context, cuFuncGetAttribute, functionStaticBytes, handle)
	k.limits.DynamicShared = m.blockShared - min(static, m.blockShared)
	k.limits.Threads, err = get[uint32](m.context, cuFuncGetAttribute, functionMaxThreads, handle)
	if err = cmp.Or(staticErr, err); err != nil {
		return nil, fmt.Errorf("describe kernel %s: %w", name, err)
	}
	if k.environment.Mode == nvptx.Bare && cuFuncGetParamInfo.address != 0 {
		err = k.countParams()
	}
	return k, err
}

func (k *kernel) countParams() error {
	for k.params = 0; ; k.params++ {
		var offset, size uintptr
		err := k.module.call(cuFuncGetParamInfo, k.handle, uintptr(k.params), uintptr(unsafe.Pointer(&offset)), uintptr(unsafe.Pointer(&size)))
		switch {
		case errors.Is(err, &driverError{code: errInvalidValue}):
			return nil
		case err != nil:
			return fmt.Errorf("describe kernel %s: %w", k.name, err)
		case size > 8:
			return fmt.Errorf("parameter %d of kernel %s has %d bytes, and ferry passes at most 8: take it by pointer", k.params, k.name, size)
		}
	}
}

// allowShared raises the kernel's limit of dynamic shared memory, and never lowers it under another stream's launch.
func (k *kernel) allowShared(bytes uint32) (err error) {
	m := k.module
	if allowed, _ := m.allowed.Load(k.handle); allowed >= bytes {
		return nil
	}
	m.allowing.Lock("shared memory limits")
	defer m.allowing.Unlock()
	if allowed, _ := m.allowed.Load(k.handle); allowed < bytes {
		if err = m.call(cuFuncSetAttribute, k.handle, functionMaxDynamicBytes, uintptr(bytes)); err == nil {
			m.allowed.Store(k.handle, bytes)
		}
	}
	return err
}
