package platform

import (
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
)

// A File is an executable or a shared library with device code.
type File struct {
	*abi.Descriptor
	Path    string
	Program string // the path of the process's executable
	// IsPermanent says that its images are in C's memory, and stay there.
	IsPermanent bool
	// HasCUDALanguage says that it launches kernels with <<< and >>>.
	HasCUDALanguage bool
}

// A Fallback is another offload runtime, which runs the images that no platform can. It finds its devices by being given images.
type Fallback interface {
	// Library returns the path of the runtime that would serve a file. It loads nothing.
	Library(*File) (string, error)
	// Take hands over the images of a file that have the given indices. release takes them back.
	Take(file *File, images []int) (_ []Placement, release func(), _ error)
	// Function returns the address of an entry point that only the runtime has. It must have taken a file.
	Function(name string) (uintptr, error)
	// ServeRPC gives the runtime a callback for the calls that GPU code makes, now or when it starts.
	ServeRPC(callback uintptr)
}

// FallbackName is the Info.Kind of the fallback's drivers.
const FallbackName = "llvm"

var newFallback func(*Process) Fallback

// RegisterFallback is for a package's init function. create reads the settings, and must not touch a device.
func RegisterFallback(create func(*Process) Fallback) { newFallback = create }

// A Placement is an image on one of the fallback's devices.
type Placement struct {
	Image  int // among those of its file
	Driver devices.Driver
	Number int // that the fallback has for the device
	// Load may take long, and is not for an actor. Each call returns the same.
	Load func() (devices.Image, error)
}

// A ForeignKernel is one that the fallback launches. A platform that is Limited has queues that take it too.
type ForeignKernel interface {
	devices.Kernel
	// Bind returns a function that runs the region to its end. It keeps neither argument.
	Bind(*Region, *devices.Launch) (run func() error, _ error)
	// ID returns the host address by which the fallback knows the kernel.
	ID() uintptr
}
