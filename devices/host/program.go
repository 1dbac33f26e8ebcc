//go:build linux && amd64 && cgo

package host

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host/internal/kernelrt"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/raw"
)

// A programsImage is the device code of an executable or a library.
type programsImage struct {
	devices.Image
	file    hostFile
	defines func() map[string]uint64 // read when another image first needs them
	exports map[string]bool          // nil if they cannot be read
	imports []devices.Image
	traits  abi.Traits
}

// Load binds the image's imports of libomp to the kernels' runtime. It also
// binds what the image takes from a library with device code to that library's image on the
// same device. The dynamic loader would give it the host's variables and functions.
func (p *processors) Load(driver devices.Driver, image *platform.Image) (devices.Image, error) {
	object, err := readObject(image.Bytes)
	if err != nil {
		return nil, err
	} else if err = p.configure(image.Device); err != nil {
		return nil, err
	}
	loaded := &programsImage{file: fileAt(uintptr(unsafe.Pointer(&image.Bytes[0]))), exports: object.exports()}
	loaded.defines = sync.OnceValue(func() map[string]uint64 { return definitions(object.bytes) })

	b := binder{processors: p, image: loaded, device: image.Device, libraries: neededAmong(image.Earlier, object.needed), hosts: hostsLibomp()}
	b.findHostCall(object)
	rebound, err := object.rebind(b.bind)
	if err == nil {
		err = b.finish(object)
	}
	if err == nil {
		loaded.Image, err = driver.Load(rebound)
	}
	if err != nil {
		return nil, err
	}
	return loaded, nil
}

// configure gives a device its controls, once. Two runtimes of a Go program may each have a device of that number.
func (p *processors) configure(device int) error {
	if device < 0 || device >= kernelrt.MaxDevices {
		return fmt.Errorf("a host device's number must be below %d", kernelrt.MaxDevices)
	}
	once, _ := p.configured.LoadOrStore(device, new(sync.Once))
	once.(*sync.Once).Do(func() { kernelrt.Configure(device, p.controls(device)) })
	return nil
}

// neededAmong returns the images of the named libraries, in the order of the names.
func neededAmong(images []devices.Image, names []string) (libraries []*programsImage) {
	for i := 0; len(images) > 0 && i < len(names); i++ {
		needed := libraryNamed(names[i])
		for _, image := range images {
			if library := image.(*programsImage); needed.record != nil && library.file == needed {
				libraries = append(libraries, library)
			}
		}
	}
	return libraries
}

// importFrom returns the device's definition of a name from the first library that also exports it on the host, or 0.
func (im *programsImage) importFrom(libraries []*programsImage, name string) uintptr {
	for _, library := range libraries {
		if offset, defined := library.defines()[name]; defined && library.file.exports(name) {
			if im.traits |= library.traits; !slices.Contains(im.imports, devices.Image(library)) {
				im.imports = append(im.imports, library)
			}
			return library.Base() + uintptr(offset)
		}
	}
	return 0
}

// Variable finds only the image's own. The dynamic loader would go on to the host's libraries.
func (im *programsImage) Variable(name string) (devices.Addr, error) {
	if im.exports != nil && !im.exports[name] {
		return 0, fmt.Errorf("the image does not define %s", name)
	}
	return im.Image.Variable(name)
}

func (im *programsImage) Base() uintptr { return im.Image.(interface{ base() uintptr }).base() }

func (im *programsImage) Imports() []devices.Image { return im.imports }

func (im *programsImage) Kernel(name string) (devices.Kernel, error) {
	kernel, err := im.Image.Kernel(name)
	if err != nil {
		return nil, err
	}
	k := &platform.HostKernel{Kernel: kernel, Entry: kernel.(interface{ Entry() uintptr }).Entry(), Traits: im.traits}
	if environment := name + "_kernel_environment"; im.exports[environment] {
		const modeOffset, spmd = 2, 2
		address, err := im.Variable(environment)
		if err != nil {
			return nil, err
		}
		if k.Traits |= abi.GPUStyle; *raw.Pointer[uint8](address + modeOffset) == spmd {
			k.Traits |= abi.OneLoop
		}
	}
	return k, nil
}
