//go:build linux && cgo

package cuda

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/nvptx"
)

// A kernel is a function of a module.
type kernel struct {
	module      *module
	name        string
	handle      uintptr
	environment nvptx.Environment
	limits      nvptx.Limits
	params      int // -1 if the driver cannot tell
}

func (k *kernel) Name() string { return k.name }

func (m *module) Kernel(name string) (devices.Kernel, error) {
	var pin pinner
	defer pin.Unpin()
	handle, err := get[uintptr](m.context, cuModuleGetFunction, m.handle, pin.bytes([]byte(name+"\x00")))
	if err != nil {
		return nil, fmt.Errorf("find kernel %s: %w", name, err)
	}
	k := &kernel{module: m, name: name, handle: handle, environment: m.image.Kernels[name], params: -1}
	k.limits.Teams, k.limits.Warp = m.maxGrid, m.warp
	if k.limits.Threads, err = get[uint32](m.context, cuFuncGetAttribute, functionMaxThreads, handle); err != nil {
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

// maxDefaultShared is the dynamic shared memory that a kernel may have without asking.
const maxDefaultShared = 48 << 10

func (s *stream) Launch(given devices.Kernel, launch *devices.Launch) error {
	k, ok := given.(*kernel)
	if !ok || k.module.device != s.device {
		return fmt.Errorf("kernel %s was not loaded on this CUDA device", given.Name())
	}
	if err := s.setParams(k, launch); err != nil {
		return err
	}
	settings := &k.module.settings
	shared := max(launch.SharedBytes, settings.SharedBytes)
	err := s.beforeDeviceWork()
	if err == nil && shared > maxDefaultShared {
		err = k.module.allowShared(k, shared)
	}
	if err != nil {
		return err
	}
	grid, block := k.environment.Geometry(launch, k.limits, settings)
	s.busy = true
	err = s.call(cuLaunchKernel, k.handle, uintptr(grid[0]), uintptr(grid[1]), uintptr(grid[2]),
		uintptr(block[0]), uintptr(block[1]), uintptr(block[2]), uintptr(shared), s.handle,
		uintptr(unsafe.Pointer(unsafe.SliceData(s.params))), 0)
	if err != nil {
		return fmt.Errorf("launch %v blocks of %v threads with %d shared bytes: %w", grid, block, shared, err)
	}
	return nil
}

// allowShared raises a kernel's limit, and never lowers it under another stream's launch.
func (m *module) allowShared(k *kernel, bytes uint32) (err error) {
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

// setParams points the driver at each word, of which it reads as many bytes as the parameter has.
func (s *stream) setParams(k *kernel, launch *devices.Launch) error {
	s.words, s.params = s.words[:0], s.params[:0]
	if launch.OpenMP {
		leading, err := s.launchEnvironment(k)
		if err != nil {
			return fmt.Errorf("prepare the reduction: %w", err)
		}
		s.words = append(s.words, leading)
	}
	if s.words = append(s.words, launch.Args...); k.params >= 0 && k.params != len(s.words) {
		return fmt.Errorf("it takes %d arguments, and was given %d", k.params, len(s.words))
	}
	for i := range s.words {
		s.params = append(s.params, uintptr(unsafe.Pointer(&s.words[i]))) // the stream keeps them, on the heap
	}
	return nil
}

// launchEnvironment returns a region's leading argument: two counters and a buffer, if its teams reduce.
func (s *stream) launchEnvironment(k *kernel) (uint64, error) {
	sizes := [2]uint64{16, k.environment.ReductionBytes()}
	if sizes[1] == 0 {
		return math.MaxUint64, nil
	}
	var blocks [2]devices.Addr
	for i, size := range sizes {
		var err error
		if blocks[i], err = s.Alloc(size); err != nil {
			return 0, err
		}
		s.scratch = append(s.scratch, block{blocks[i], size})
	}
	var environment [16]byte
	binary.LittleEndian.PutUint64(environment[8:], uint64(blocks[1]))
	return uint64(blocks[0]), s.Upload(blocks[0], environment[:])
}
