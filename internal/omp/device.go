package omp

import (
	"cmp"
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

	programs, loaded atomic.Pointer[[]*actors.Program] // the second is what the first was at the last loading
	used, announced  atomic.Bool
	blocks           probe.Registry[devices.Addr, block] // what omp_target_alloc gave out
}

func (d *device) isHost() bool { return d.Info().Kind == "host" }

// isReady reports whether the device has its programs. A host device that is in use
// gets a new one from its registration, and a GPU at its own next use.
func (d *device) isReady() bool {
	loaded := d.loaded.Load()
	return loaded == d.programs.Load() || loaded != nil && d.isHost()
}

// loadPrograms makes a device ready, and returns the first failure of any of its programs.
//
// Registration holds the dynamic loader's lock and then asks a host device's actor.
// Loading an image would take the two in the other order, so the lock comes first.
// A GPU's driver may wait for a thread that calls dlopen, so it must not have the lock.
func (r *Runtime) loadPrograms(d *device) (err error) {
	if !d.isHost() {
		if err = d.start(); err != nil {
			return err
		}
		return d.loadAll()
	}
	const lock = "dynamic loader"
	wait := probe.Begin()
	r.shim.WithLoaderLock(func() {
		wait.End(probe.LockWait, lock)
		defer probe.Begin().End(probe.LockHold, lock)
		err = d.loadAll()
	})
	return err
}

// start opens the driver before the device counts as used, so that dlclose never waits for that.
func (d *device) start() error {
	if d.used.Load() {
		return nil
	}
	stream, err := d.NewStream()
	if err != nil {
		return err
	}
	return stream.Close()
}

// loadAll marks the device as used before it reads the list, and registration
// does the reverse, so one of them loads each program.
func (d *device) loadAll() (err error) {
	d.used.Store(true)
	programs := d.programs.Load()
	for _, program := range *programs {
		err = cmp.Or(err, d.Load(program))
	}
	if err == nil || d.loaded.Load() != nil {
		d.loaded.Store(programs)
	}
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
		if !d.isReady() {
			// The failure of a library that is opened later shows only at its own launches.
			if err := r.loadPrograms(d); d.loaded.Load() == nil {
				return d, err
			}
		}
		return d, nil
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

// TeamMemoryLimit is omp_get_gprivate_limit. Only a GPU has such memory.
func (r *Runtime) TeamMemoryLimit(number int64) (bytes uint64, _ Status) {
	d, err := r.device(number)
	if err != nil || d == nil {
		return 0, r.failed("omp_get_gprivate_limit", err)
	}
	if gpu, ok := d.driver.(gpu); ok {
		bytes = uint64(gpu.TeamMemoryLimit())
	}
	return bytes, OK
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
