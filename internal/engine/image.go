package engine

import (
	"slices"

	"github.com/ferry/ferry/actors"
)

// An Image is compiled code.
type Image struct{ program actors.Program }

// NewImage returns an image of a copy of code.
func NewImage(code []byte) *Image { return &Image{actors.Program{Image: slices.Clone(code)}} }

// Kernel returns the image's function of that name.
func (im *Image) Kernel(name string) *Kernel { return &Kernel{name: name, image: im} }

// chooseFromImage sets the construct's kernel. The call has its arguments and its launch's shape.
func (c *call) chooseFromImage(kernel *Kernel) (err error) {
	c.Kernel, err = c.device.core.Lookup(&kernel.image.program, kernel.name)
	return err
}
