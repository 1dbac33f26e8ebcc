package ferry

import (
	"fmt"

	"github.com/ferry/ferry/internal/engine"
)

// An Image is compiled code. A device loads it at its first launch there, and
// has an instance of the code's variables until its runtime is closed.
type Image engine.Image

// NewImage returns an image of a copy of code: PTX or a cubin for a CUDA device, or an
// x86-64 shared object for a host device. Its kernels are its own functions.
func NewImage(code []byte) *Image { return (*Image)(engine.NewImage(code)) }

// NewOpenMPImage returns an image of the device code in an executable, a shared library or
// an OffloadBinary that clang has built with -fopenmp-targets or --offload-arch. Its kernels are
// the target regions, and each host or CUDA device gets the code that fits it best. The
// file's host code is not run, and the image does not refer to file.
func NewOpenMPImage(file []byte) (*Image, error) {
	im, err := engine.NewOpenMPImage(file)
	if err != nil {
		return nil, fmt.Errorf("ferry: read an OpenMP binary: %w", err)
	}
	return (*Image)(im), nil
}

// Kernels returns a name for each target region of an image from [NewOpenMPImage], and nil for any other.
func (im *Image) Kernels() []string { return (*engine.Image)(im).Kernels() }

// Kernel returns the image's kernel of that name. If there is none, its [Target] fails.
// A target region goes by its function, as in "solve", by that and its line, as
// in "solve:42", or by its symbol.
//
// A kernel takes one parameter for each argument of its Target. A Value of up to eight bytes
// is passed as it is, and all else as a device address: a slice comes without its length.
// A target region's parameters are the variables that it uses, in the order of their first use.
func (im *Image) Kernel(name string) *Kernel { return (*Kernel)((*engine.Image)(im).Kernel(name)) }
