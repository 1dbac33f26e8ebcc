// Package platform says what a family of devices gives to compiled programs, beyond the
// contract of its drivers: which images fit, how they load, and which settings it has.
//
// A driver's package registers its kind when it is imported. Package all imports each of them.
package platform

import (
	"cmp"
	"slices"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/settings"
)

// A Platform serves one process. Its drivers are for compiled programs, which Go programs' need not be.
type Platform interface {
	// Takes reports whether an image is code for this family.
	Takes(image []byte) bool
	// Drivers returns the machine's devices, or says why there is none.
	Drivers() ([]devices.Driver, error)
	// Fit ranks an image that it takes for one device, the higher the better, or says why the device cannot run it.
	Fit(image []byte, device devices.Info) (rank int, _ error)
	// Load is driver.Load for one of its drivers, in that device's actor. A driver with
	// the OnHost trait may have been wrapped.
	Load(driver devices.Driver, image *Image) (devices.Image, error)
	// UnloadsAtExit reports whether unloading an image does something that the end of the process would not.
	UnloadsAtExit(image []byte) bool
}

// HostArchitecture is that of a device which is the host's processors, as LLVM names it to tools.
const HostArchitecture = "generic-64bit"

// A Kind describes a platform.
type Kind struct {
	Name   string // its drivers' Info.Kind
	Code   string // what people call its device code
	Triple string // the start of its target triple
	Traits
	// New reads the platform's settings. It must not touch a device.
	New func(*Process) Platform
}

// Traits are what code that serves every device has to know of some.
type Traits struct {
	// OnHost says that the host's processors can address the devices' memory, and run their kernels.
	OnHost bool
	// UsesDynamicLoader says that loading an image, or looking into one, takes the lock of the dynamic loader.
	UsesDynamicLoader bool
}

// A Process is what a platform gets from the one that it serves. One that is only asked for its drivers gets only the settings.
type Process struct {
	Settings *settings.Reader
	// Go starts a goroutine that may touch the program's memory.
	Go func(run func())
	// Log takes a line about how a device will run its kernels.
	Log func(device int, line string)
	// CallOut, if not 0, is a C function with two arguments that calls the first with the second.
	// Work that may run the program's code goes through it, as that code may call ferry.
	CallOut uintptr
	// Sanitizer is nil unless one is watching the program.
	Sanitizer Sanitizer
}

var kinds []Kind

// Register is for a package's init function.
func Register(kind Kind) {
	kinds = append(kinds, kind)
	slices.SortFunc(kinds, func(a, b Kind) int { return cmp.Compare(a.sortKey(), b.sortKey()) })
}

func (k *Kind) sortKey() string {
	if k.OnHost {
		return ""
	}
	return k.Name
}

// TraitsOf returns those of a device. A driver that belongs to no platform has none.
func TraitsOf(device devices.Info) Traits {
	for i := range kinds {
		if kinds[i].Name == device.Kind {
			return kinds[i].Traits
		}
	}
	return Traits{}
}

// An Instance is a platform with its description.
type Instance struct {
	Kind
	Platform
}
