package omp

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/cuda"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/nvptx"
	"github.com/ferry/ferry/internal/trace/probe"
)

// machineOf returns the processor that an image is for, or EM_NONE if it is not ELF.
func machineOf(image []byte) elf.Machine {
	const machineOffset = 18
	if len(image) < machineOffset+2 || !bytes.HasPrefix(image, []byte(elf.ELFMAG)) {
		return elf.EM_NONE
	}
	return elf.Machine(binary.LittleEndian.Uint16(image[machineOffset:]))
}

// Drivers returns the devices of this machine that have the given processor, or says why there is none.
func Drivers(machine elf.Machine) ([]devices.Driver, error) {
	switch machine {
	case elf.EM_X86_64:
		return host.Drivers(), nil
	case elf.EM_CUDA:
		return cuda.Drivers()
	}
	return nil, fmt.Errorf("ferry has no driver for %v", machine)
}

// A choice is an image for a device.
type choice struct {
	device *device
	image  []byte
}

// choose gives each device the image that fits it best. A device gets its number
// with its first image. The registry must be locked.
func (r *Runtime) choose(images [][]byte) (choices []choice) {
	for i, image := range images {
		if slices.ContainsFunc(images[:i], func(earlier []byte) bool { return machineOf(earlier) == machineOf(image) }) {
			continue
		}
		drivers, err := r.driversFor(image)
		if err != nil {
			r.noteUnused(err)
		}
		for _, driver := range drivers {
			info := driver.Info()
			var best []byte
			bestFit := 0
			for _, other := range images {
				if fit := fitOf(other, machineOf(image), info); fit > bestFit {
					best, bestFit = other, fit
				}
			}
			if best != nil {
				choices = append(choices, choice{r.numbered(driver), best})
			} else {
				r.noteUnused(fmt.Errorf("an image is for %v, and %s is %s", nvptx.TargetOf(image), info.Name, info.Architecture))
			}
		}
	}
	return choices
}

// fitOf is 0 if a device with the given processor cannot run an image, and higher the better it fits.
func fitOf(image []byte, machine elf.Machine, info devices.Info) int {
	if machineOf(image) != machine {
		return 0
	} else if info.Kind == "host" {
		return 1
	}
	return nvptx.TargetOf(image).Fit(info.Architecture)
}

func (r *Runtime) driversFor(image []byte) (drivers []devices.Driver, err error) {
	machine := machineOf(image)
	if bytes.HasPrefix(image, []byte("BC\xc0\xde")) {
		r.printf("omptarget warning: %v\n", errBitcode)
		return nil, errBitcode
	} else if machine == elf.EM_NONE {
		return nil, errNotELF
	}
	if drivers = r.drivers[machine]; drivers == nil {
		drivers, err = Drivers(machine)
		for i := 0; r.tools.checker != nil && i < len(drivers); i++ {
			drivers[i] = r.tools.checker.Strict(drivers[i])
		}
		r.drivers[machine] = drivers
	}
	return drivers, err
}

var (
	errBitcode = errors.New("an image is LLVM bitcode, and ferry has no JIT: build without -fopenmp-target-jit")
	errNotELF  = errors.New("an image is not an ELF file")
)

// noteUnused keeps the reason why an image has no device, for the error that may follow.
func (r *Runtime) noteUnused(reason error) {
	if !slices.Contains(r.unused, reason.Error()) {
		r.unused = append(r.unused, reason.Error())
	}
}

func (r *Runtime) errNoDevices() error {
	r.registry.Lock("registration")
	defer r.registry.Unlock()
	return errors.New("there is no device: " + cmp.Or(strings.Join(r.unused, "; "), "the program has no device code"))
}

func (r *Runtime) numbered(driver devices.Driver) *device {
	all := *r.devices.Load()
	if i := slices.IndexFunc(all, func(d *device) bool { return d.driver == driver }); i >= 0 {
		return all[i]
	}
	if r.system == nil {
		r.system = actors.NewSystem(r.shim.Go)
	}
	if gpu, ok := driver.(gpu); ok {
		gpu.ServeOpenMP(r.settings.KeptBlock)
	}
	d := &device{driver: driver, number: len(all), blocks: probe.NewRegistry[devices.Addr, block]("allocations")}
	d.Device = r.system.NewDevice(&loader{driver, r, d})
	d.programs.Store(new([]*actors.Program))
	r.devices.Store(new(append(slices.Clip(all), d)))
	return d
}
