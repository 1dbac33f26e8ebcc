package ferry

import "github.com/ferry/ferry/internal/engine"

// An Image is compiled code: PTX or a cubin for a CUDA device, or an x86-64 shared
// object for a host device. A device loads it at its first launch there.
type Image engine.Image

// NewImage returns an image of a copy of code.
func NewImage(code []byte) *Image { return (*Image)(engine.NewImage(code)) }

// Kernel returns the image's function of that name.
//
// It takes one parameter for each argument of its [Target]. A Value of up to eight bytes
// is passed as it is, and all else as a device address: a slice comes without its length.
func (im *Image) Kernel(name string) *Kernel { return (*Kernel)((*engine.Image)(im).Kernel(name)) }
