package omp

import (
	"fmt"
	"io"

	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/platform"
)

// initialDevice is omp_initial_device, a second name for the host.
const initialDevice = -1

type badDeviceError struct{ number, count int64 }

func (e *badDeviceError) Error() string {
	return fmt.Sprintf("device number '%d' out of range, only %d devices available", e.number, e.count)
}

// device returns the device with the given number, ready for use, or nil for the host.
func (r *Runtime) device(number int64) (*offload.Device, error) {
	all := r.devices.Devices()
	if uint64(number) < uint64(len(all)) {
		if d := all[number]; !d.IsReady() {
			return d, r.devices.Ready(d)
		}
		return all[number], nil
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

// TeamMemoryLimit is omp_get_gprivate_limit.
func (r *Runtime) TeamMemoryLimit(number int64) (bytes uint64, _ Status) {
	d, err := r.device(number)
	if err != nil || d == nil {
		return 0, r.failed("omp_get_gprivate_limit", err)
	}
	return d.TeamMemoryLimit(), OK
}

// allDevices is what libomp passes for omp_pause_resource_all.
const allDevices = -11

// Pause is omp_pause_resource for a device. Both kinds of pause keep what is mapped. It returns FallBack for the host.
func (r *Runtime) Pause(number int64) Status {
	all := r.devices.Devices()
	if number == initialDevice || number == int64(len(all)) {
		return FallBack
	} else if number != allDevices && uint64(number) >= uint64(len(all)) {
		r.printf("omptarget error: omp_pause_resource: %v\n", &badDeviceError{number, int64(len(all))})
		return Failed
	}
	for _, d := range all {
		if number == allDevices || number == int64(d.Number) {
			d.ReleaseIdleMemory()
		}
	}
	return OK
}

const hostUID = "HOST"

// DeviceUID is omp_get_uid_from_device. It returns "" for a number that names no device.
func (r *Runtime) DeviceUID(number int64) string {
	switch all := r.devices.Devices(); {
	case uint64(number) < uint64(len(all)):
		if identified, ok := all[number].Driver.(platform.Identified); ok && r.devices.Ready(all[number]) == nil {
			return identified.UID()
		}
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
			number, d.Info().Name, d.Info().Kind, r.DeviceUID(number), d.Table().Retries())
	}
	return r.failed("__tgt_print_device_info", err)
}
