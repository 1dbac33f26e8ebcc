package omp

import (
	"slices"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/nvptx"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// A loader is a driver that reports its images to observers, and that binds a host
// device's images to the routines that answer for that device.
type loader struct {
	devices.Driver
	runtime *Runtime
	device  *device
}

type loadedImage struct {
	devices.Image
	loader *loader
	bytes  mapping.Range
	traits abi.Traits
}

func (l *loader) Load(contents []byte) (_ devices.Image, err error) {
	image := &loadedImage{loader: l, bytes: boundsOf(contents)}
	if l.device.isHost() {
		contents, image.traits, err = abi.Rebind(contents, func(name string) uintptr {
			return l.runtime.shim.DeviceRoutine(name, l.device.number)
		})
		if err != nil {
			return nil, err
		}
	}
	err = l.runtime.site(Caller{}, "", l.device).During(&event.Event{Kind: event.Load, Host: image.bytes}, func() (err error) {
		if gpu, ok := l.Driver.(gpu); ok {
			image.Image, err = gpu.LoadOpenMP(contents, l.gpuSettings(image.bytes))
		} else {
			image.Image, err = l.Driver.Load(contents)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return image, nil
}

// A gpu is what the CUDA driver offers to this package alone.
type gpu interface {
	ServeOpenMP(keptBlock int)
	LoadOpenMP(image []byte, settings *nvptx.Settings) (devices.Image, error)
	TeamMemoryLimit() uint32
}

func (l *loader) gpuSettings(image mapping.Range) *nvptx.Settings {
	s := l.runtime.settings.GPU
	s.Number, s.Count = l.device.number, l.runtime.DeviceCount()
	for _, b := range *l.runtime.binaries.Load() {
		if slices.ContainsFunc(b.placements, func(p placement) bool { return boundsOf(p.program.Image) == image }) {
			s.Indirect = b.indirect
		}
	}
	return &s
}

// boundsOf returns the place of an image, which is part of the program's file.
func boundsOf(image []byte) mapping.Range {
	return rangeOf(uint64(uintptr(unsafe.Pointer(unsafe.SliceData(image)))), uint64(len(image)))
}

func (im *loadedImage) Unload() error {
	site := im.loader.runtime.site(Caller{}, "", im.loader.device)
	return site.During(&event.Event{Kind: event.Unload, Host: im.bytes}, im.Image.Unload)
}

// A nativeKernel runs on the thread that met the region. The shim calls it, so
// that it has that thread's stack, and a crash in it looks like any other.
type nativeKernel struct {
	devices.Kernel
	entry  uintptr
	traits abi.Traits
	mode   uint16
}

func (im *loadedImage) Kernel(name string) (devices.Kernel, error) {
	kernel, err := im.Image.Kernel(name)
	function, isNative := kernel.(interface{ Entry() uintptr })
	if !isNative {
		return kernel, err
	}
	native := &nativeKernel{Kernel: kernel, entry: function.Entry(), traits: im.traits}
	if environment, err := im.Variable(name + "_kernel_environment"); err == nil {
		const modeOffset = 2
		native.traits, native.mode = native.traits|abi.GPUStyle, uint16(*raw.Pointer[uint8](environment + modeOffset))
	}
	return native, nil
}
