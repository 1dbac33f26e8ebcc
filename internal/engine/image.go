package engine

import (
	"reflect"
	"slices"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/trace/probe"
)

// An Image is compiled code.
type Image struct {
	program *actors.Program
	fits    probe.Registry[devices.Info, bool]
}

// NewImage returns an image of a copy of code.
func NewImage(code []byte) *Image {
	return &Image{&actors.Program{Image: slices.Clone(code)}, probe.NewRegistry[devices.Info, bool]("images")}
}

// Kernel returns the image's function of that name.
func (im *Image) Kernel(name string) *Kernel {
	if im.program == nil {
		return &Kernel{name: name}
	}
	return &Kernel{name: name, image: im}
}

// runsOn reports whether d is of a kind that can run the kernel, or true if only its driver could tell. It loads nothing.
func (k *Kernel) runsOn(d *Device) bool {
	if k == nil || k.image == nil {
		return d.core.OnHost
	}
	info := d.core.Info()
	fits, known := k.image.fits.Load(info)
	if !known {
		p := platform.Embedded(info.Kind)
		fits = p == nil || p.MayRun(k.image.program.Image, info)
		k.image.fits.Store(info, fits)
	}
	return fits
}

// chooseFromImage sets the construct's kernel. The call has its arguments and its launch's shape.
func (c *call) chooseFromImage(kernel *Kernel) (err error) {
	c.Kernel, err = c.device.core.Lookup(kernel.image.program, kernel.name)
	if typed, ok := c.Kernel.(platform.Typed); ok {
		c.Kernel = typed.Taking((*imageArguments)(c))
	}
	return err
}

// imageArguments implements platform.Arguments.
type imageArguments call

func (a *imageArguments) Len() int { return len(a.args) }

func (a *imageArguments) ValueType(i int) reflect.Type {
	if a.args[i].Form != FormWord {
		return nil
	}
	return a.args[i].Seen
}
