package omp

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/trace/probe"
)

// A device is one OpenMP device number.
type device struct {
	*actors.Device
	driver devices.Driver
	number int

	programs               atomic.Pointer[[]*actors.Program]
	used, ready, announced atomic.Bool
	blocks                 probe.Registry[devices.Addr, block] // what omp_target_alloc gave out
}

func (d *device) isHost() bool { return d.Info().Kind == "host" }

// loadPrograms runs at a device's first use. It marks the device as used before
// it reads the list, and registration does the reverse, so one of them loads each.
//
// Registration holds the dynamic loader's lock and then asks the device's actor.
// Loading an image would take the two in the other order, so the lock comes first.
func (r *Runtime) loadPrograms(d *device) (err error) {
	const lock = "dynamic loader"
	wait := probe.Begin()
	r.shim.WithLoaderLock(func() {
		wait.End(probe.LockWait, lock)
		defer probe.Begin().End(probe.LockHold, lock)
		d.used.Store(true)
		for _, program := range *d.programs.Load() {
			if err = d.Load(program); err != nil {
				return
			}
		}
		d.ready.Store(true)
	})
	return err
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
		return d, r.loadPrograms(d)
	}
	if number == int64(len(all)) || number == initialDevice {
		return nil, nil
	}
	return nil, &badDeviceError{number, int64(len(all))}
}

// StartDevices is __tgt_init_all_rtls.
func (r *Runtime) StartDevices() Status {
	for number := range r.DeviceCount() {
		if _, err := r.device(int64(number)); err != nil {
			return r.fatalf("%v", err)
		}
	}
	return OK
}

const hostUID = "HOST"

// DeviceUID is omp_get_uid_from_device. It returns "" for a number that names no device.
func (r *Runtime) DeviceUID(number int64) string {
	switch all := *r.devices.Load(); {
	case uint64(number) < uint64(len(all)):
		return all[number].Info().UID
	case number == int64(len(all)) || number == initialDevice:
		return hostUID
	}
	return ""
}

// DeviceWithUID is omp_get_device_from_uid.
func (r *Runtime) DeviceWithUID(uid string) (number int64, found bool) {
	for number := range int64(r.DeviceCount() + 1) {
		if r.DeviceUID(number) == uid {
			return number, true
		}
	}
	return 0, false
}

// PrintDevice is __tgt_print_device_info.
func (r *Runtime) PrintDevice(out io.Writer, number int64) Status {
	d, err := r.realDevice(number)
	if err == nil {
		_, err = fmt.Fprintf(out, "Device %d: %s\n    Kind          %s\n    UID           %s\n    Table retries %d\n",
			number, d.Info().Name, d.Info().Kind, d.Info().UID, d.Table().Retries())
	}
	return r.failed("__tgt_print_device_info", err)
}
