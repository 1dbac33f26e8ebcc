package platform

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/abi/clang"
)

// An Image is compiled code that is about to be loaded on a device.
type Image struct {
	Bytes           []byte // part of the file of the executable or library, where that is loaded
	Device, Devices int    // the device's number, and how many there are
	Indirect        []Indirect
	Earlier         []devices.Image // what Load has returned for this device, and is still loaded
}

// An Indirect is a host address that kernels translate: a function, or a table of virtual functions.
type Indirect struct {
	Host     uintptr
	Words    uint64 // each of which is translated
	Variable string // holds the device address
}

// Linked is an extra of a loaded image whose kernels may run the code of earlier images.
type Linked interface {
	Imports() []devices.Image
}

// Resident is an extra of an image that is loaded in the host's memory.
type Resident interface {
	// Base returns where its first byte is.
	Base() uintptr
}

// A HostKernel is what a loaded image returns for a kernel that runs on the thread that met
// the region. The shim calls it, so that it has that thread's stack, and a crash in it looks like any other.
type HostKernel struct {
	devices.Kernel
	Entry  uintptr
	Traits abi.Traits
}

// A Region is what a queue is given to launch any other kernel: that kernel, with what its compiler expects of a launch.
type Region struct {
	devices.Kernel
	Launch   *clang.Launch
	Fallback clang.Fallback
	Flags    uint32 // of the launch, but for nowait
}

// Pausing is an extra of a driver that keeps freed memory for later.
type Pausing interface {
	// ReleaseIdleMemory is safe for concurrent use once the driver is open.
	ReleaseIdleMemory()
}

// Identified is an extra of a driver that must open its device to learn the UID.
type Identified interface{ UID() string }

// TeamMemory is an extra of a driver whose teams have memory of their own.
type TeamMemory interface {
	// TeamMemoryLimit returns the bytes, static and dynamic, beyond which a region takes its fallback.
	TeamMemoryLimit() uint32
}
