package omp

import (
	"errors"
	"fmt"

	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/mapping"
)

// Words holds the first arguments of a call.
type Words [6]uint64

// Forward returns LLVM's own entry point of the given name, and makes the device and the kernel among
// its arguments those that LLVM knows. It returns 0 if it has printed why it cannot.
func (r *Runtime) Forward(name string, words *Words) (function uintptr) {
	var err error
	switch name {
	case "__tgt_activate_record_replay":
		err = r.translate(&words[0], nil)
	case "__tgt_target_kernel_replay":
		if int64(words[1]) == initialDevice {
			err = errors.New("name the device by its number")
		} else {
			err = r.translate(&words[1], &words[2])
		}
	case "llvmLaunchKernel":
		err = r.translate(new(r.firstForeignDevice()), &words[0])
	}
	if err == nil {
		function, err = r.platforms.Fallback.Function(name)
	} else if errors.Is(err, offload.ErrNotForeign) {
		err = fmt.Errorf("%w, and only LLVM's runtime has this routine: set %s=%s", err, settings.Driver, platform.FallbackName)
	}
	r.failed(name, err)
	return function
}

// firstForeignDevice returns the one on which LLVM launches CUDA-language kernels, or else 0.
func (r *Runtime) firstForeignDevice() uint64 {
	for _, d := range r.devices.Devices() {
		if number, err := d.ForeignNumber(); err == nil && number == 0 {
			return uint64(d.Number)
		}
	}
	return 0
}

func (r *Runtime) translate(device, kernel *uint64) error {
	if r.DeviceCount() == 0 {
		return r.devices.WhyNoDevices()
	}
	d, err := r.realDevice(int64(*device))
	if err != nil {
		return err
	}
	number, err := d.ForeignNumber()
	if err != nil {
		return fmt.Errorf("device %d: %w", d.Number, err)
	}
	if *device = uint64(number); kernel == nil {
		return nil
	}
	found, err := r.devices.Kernel(d, mapping.HostAddr(*kernel))
	if err != nil {
		return err
	}
	foreign, isForeign := found.Kernel.(platform.ForeignKernel)
	if !isForeign {
		return fmt.Errorf("kernel %s: %w", found.Name(), offload.ErrNotForeign)
	}
	*kernel = uint64(foreign.ID())
	return nil
}

// ServeRPC is __tgt_register_rpc_callback. Only LLVM's runtime runs code that calls the host.
func (r *Runtime) ServeRPC(callback uintptr) { r.platforms.Fallback.ServeRPC(callback) }
