package omp

import (
	"unsafe"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/event"
	"github.com/ferry/ferry/internal/nvptx"
	"github.com/ferry/ferry/internal/raw"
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
	begin := mapping.HostAddr(unsafe.Pointer(unsafe.SliceData(contents))) // part of the program's file
	image := &loadedImage{loader: l, bytes: mapping.Range{Begin: begin, End: begin + mapping.HostAddr(len(contents))}}
	if l.device.isHost() {
		contents, image.traits, err = abi.Rebind(contents, func(name string) uintptr {
			return l.runtime.shim.DeviceRoutine(name, l.device.number)
		})
		if err != nil {
			return nil, err
		}
	}
	err = l.runtime.site(Caller{}, "", l.device).During(&event.Event{Kind: event.Load, Host: image.bytes}, func() (err error) {
		if gpu, ok := l.Driver.(gpuLoader); ok {
			image.Image, err = gpu.LoadOpenMP(contents, l.gpuSettings(contents))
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

type gpuLoader interface {
	LoadOpenMP(image []byte, settings *nvptx.Settings) (devices.Image, error)
}

func (l *loader) gpuSettings(image []byte) *nvptx.Settings {
	s := l.runtime.settings.GPU
	s.Number, s.Count, s.Indirect = l.device.number, l.runtime.DeviceCount(), map[uintptr]string{}
	for _, program := range *l.device.programs.Load() {
		for _, symbol := range program.Symbols {
			if symbol.Kind == actors.FunctionSymbol && &program.Image[0] == &image[0] {
				s.Indirect[uintptr(symbol.Host.Begin)] = symbol.Name
			}
		}
	}
	return &s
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
	mode   uint32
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
		native.traits, native.mode = native.traits|abi.GPUStyle, uint32(*raw.Pointer[uint8](environment + modeOffset))
	}
	return native, nil
}
