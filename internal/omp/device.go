package omp

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
)

// A device is one OpenMP device number.
type device struct {
	*actors.Device
	number  int
	machine elf.Machine

	programs    atomic.Pointer[[]*actors.Program]
	used, ready atomic.Bool
	blocks      *xsync.MapOf[devices.Addr, uint64] // the sizes of what omp_target_alloc gave out
}

// machineOf returns the processor that an image is for, or EM_NONE if it is not ELF.
func machineOf(image []byte) elf.Machine {
	const machineOffset = 18
	if len(image) < machineOffset+2 || !bytes.HasPrefix(image, []byte(elf.ELFMAG)) {
		return elf.EM_NONE
	}
	return elf.Machine(binary.LittleEndian.Uint16(image[machineOffset:]))
}

// Drivers returns the devices that a program gets if it has an image for machine.
func Drivers(machine elf.Machine) []devices.Driver {
	if machine == elf.EM_X86_64 {
		return host.Drivers()
	}
	return nil
}

// devicesFor returns the devices that run images for machine, and numbers them
// if this is the first such image. The registry must be locked.
func (r *Runtime) devicesFor(machine elf.Machine) (found []*device) {
	all := *r.devices.Load()
	for _, d := range all {
		if d.machine == machine {
			found = append(found, d)
		}
	}
	if found != nil {
		return found
	}
	for _, driver := range Drivers(machine) {
		if r.system == nil {
			r.system = actors.NewSystem(nil)
		}
		d := &device{
			Device: r.system.NewDevice(driver), number: len(all) + len(found), machine: machine,
			blocks: xsync.NewMapOf[devices.Addr, uint64](),
		}
		d.programs.Store(new([]*actors.Program))
		found = append(found, d)
	}
	all = append(all[:len(all):len(all)], found...)
	r.devices.Store(&all)
	return found
}

// loadPrograms runs at a device's first use. It marks the device as used before
// it reads the list, and registration does the reverse, so one of them loads each.
func (d *device) loadPrograms() error {
	d.used.Store(true)
	for _, program := range *d.programs.Load() {
		if err := d.Load(program); err != nil {
			return err
		}
	}
	d.ready.Store(true)
	return nil
}

// initialDevice is omp_initial_device, a second name for the host.
const initialDevice = -1

type badDeviceError struct{ number, count int64 }

func (e *badDeviceError) Error() string {
	return fmt.Sprintf("device number '%d' out of range, only %d devices available", e.number, e.count)
}

// device returns the device with the given number, ready for use, or nil for the host.
func (r *Runtime) device(number int64) (*device, error) {
	all := *r.devices.Load()
	if uint64(number) < uint64(len(all)) {
		d := all[number]
		if d.ready.Load() {
			return d, nil
		}
		return d, d.loadPrograms()
	}
	if number == int64(len(all)) || number == initialDevice {
		return nil, nil
	}
	return nil, &badDeviceError{number, int64(len(all))}
}
