package engine

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/queue"
)

// An Image is compiled code: one plain program, or those of an OpenMP binary.
type Image struct {
	programs []actors.Program
	binary   *abi.Binary // has an image for each program, or is nil
	regions  *regions    // of that binary
	choices  probe.Registry[devices.Info, choice]
}

// A choice is what an image has for one device.
type choice struct {
	fits    bool
	program *actors.Program // of a binary; a plain one is offered to any driver, which can say more
	err     error
}

func newImage(programs int) *Image {
	return &Image{programs: make([]actors.Program, programs), choices: probe.NewRegistry[devices.Info, choice]("images")}
}

// NewImage returns an image of a copy of code.
func NewImage(code []byte) *Image {
	im := newImage(1)
	im.programs[0].Image = slices.Clone(code)
	return im
}

// NewOpenMPImage returns an image of a copy of a file's device code.
func NewOpenMPImage(file []byte) (_ *Image, err error) {
	defer queue.Recover(&err) // packages elf and dwarf may panic on a damaged file
	if abi.IsWrapped(file) {
		file = slices.Clone(file) // an ELF file's section is read into a copy
	}
	binary, err := abi.ReadBinary(file)
	if err != nil {
		return nil, err
	}
	im := newImage(len(binary.Images))
	im.binary, im.regions = binary, nameRegions(binary.Regions)
	for i, image := range binary.Images {
		im.programs[i].Image = image.Wrapped // by which a driver knows it for OpenMP's
	}
	return im, nil
}

// Kernels returns the names of an OpenMP image's kernels.
func (im *Image) Kernels() []string {
	if im.regions == nil {
		return nil
	}
	return slices.Clone(im.regions.listed)
}

// Kernel returns the image's kernel of that name.
func (im *Image) Kernel(name string) *Kernel {
	if im.programs == nil {
		return &Kernel{name: name}
	}
	return &Kernel{name: name, image: im}
}

// runsOn reports whether d is of a kind that can run the kernel, or true if only its driver could tell. It loads nothing.
func (k *Kernel) runsOn(d *Device) bool {
	if k == nil || k.image == nil {
		return d.core.OnHost
	}
	return k.image.choiceFor(d.core.Info()).fits
}

func (im *Image) choiceFor(device devices.Info) choice {
	chosen, known := im.choices.Load(device)
	if !known {
		chosen = im.choose(device)
		im.choices.Store(device, chosen)
	}
	return chosen
}

func (im *Image) choose(device devices.Info) choice {
	p := platform.Embedded(device.Kind)
	if im.binary == nil {
		return choice{fits: p == nil || p.MayRun(im.programs[0].Image, device)}
	} else if p == nil {
		return choice{err: fmt.Errorf("an OpenMP image needs a host or a CUDA device, and the driver of %s is %q", device.Name, device.Kind)}
	}
	best, err := p.Choose(im.binary.Images, device)
	return choice{err == nil, &im.programs[best], cmp.Or(err, im.binary.Unusable)}
}

// chooseFromImage sets the construct's kernel. The call has its arguments and its launch's shape.
func (c *call) chooseFromImage(kernel *Kernel) (err error) {
	im, symbol, args := kernel.image, kernel.name, (*imageArguments)(c)
	program := &im.programs[0]
	if im.binary != nil {
		if program, symbol, err = im.findRegion(kernel.name, c.device, args); err != nil {
			return err
		}
	}
	c.Kernel, err = c.device.core.Lookup(program, symbol)
	if typed, ok := c.Kernel.(platform.Typed); ok {
		c.Kernel = typed.Taking(args)
	} else if err != nil && im.binary == nil && abi.HasDeviceCode(program.Image) {
		return fmt.Errorf("%w; for the target regions of this file, use NewOpenMPImage", err)
	}
	return err
}

func (im *Image) findRegion(name string, d *Device, args platform.Arguments) (_ *actors.Program, symbol string, _ error) {
	found, err := im.regions.find(name)
	if err != nil {
		return nil, "", err
	}
	chosen := im.choiceFor(d.core.Info())
	return chosen.program, found.Symbol, cmp.Or(chosen.err, found.check(args))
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
