package host

import (
	"cmp"
	"debug/elf"
	"errors"
	"sync"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host/internal/controls"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/platform"
)

const kind = "host"

func init() {
	platform.Register(platform.Kind{
		Name: kind, Code: "x86-64", Triple: "x86_64", Traits: platform.Traits{OnHost: true, UsesDynamicLoader: true}, New: newPlatform,
	})
}

// processors is the platform of the host devices.
type processors struct {
	*platform.Process
	count      int
	idleBytes  int64
	onlyLibomp bool
	images     imageStore
	controls   func(device int) controls.Device

	configured sync.Map // a *sync.Once for each device's number
	libomp     privateLibomp
}

const maxDevices = 64

func newPlatform(process *platform.Process) platform.Platform {
	r := process.Settings
	p := &processors{
		Process:    process,
		count:      r.Integer("FERRY_HOST_DEVICES", "the number of host devices", usualDevices, 0, maxDevices),
		idleBytes:  r.Size("FERRY_IDLE_MEMORY", "the freed memory that the host devices keep, such as 4GiB; auto follows what is in use"),
		onlyLibomp: r.Word("FERRY_KERNEL_RUNTIME", "whose threads a host device's kernels have", "ferry", "libomp") == "libomp",
		images:     imageStore{folder: r.Text("FERRY_IMAGE_DIR", "a folder in which to leave the images of host devices, for profilers")},
		controls:   controls.Read(r),
	}
	// perf sets its variable for the program that it starts. valgrind reads a file as it is loaded, and the sanitizers at an error.
	p.images.holdsAll = process.Sanitizer != nil
	if underPerf := r.Getenv("PERF_BUILDID_DIR") != ""; p.images.folder == "" && (underPerf || process.Sanitizer != nil) {
		p.images.folder, p.images.isTemporary = cmp.Or(r.Getenv("TMPDIR"), "/tmp"), !underPerf
	}
	return p
}

func (*processors) Takes(image []byte) bool               { return abi.MachineOf(image) == elf.EM_X86_64 }
func (*processors) Fit([]byte, devices.Info) (int, error) { return 1, nil }
func (*processors) UnloadsAtExit([]byte) bool             { return false }

func (p *processors) Drivers() ([]devices.Driver, error) {
	if p.count == 0 {
		return nil, errors.New("FERRY_HOST_DEVICES is 0")
	}
	drivers := newDrivers(p.count, newHeap(p.idleBytes), p.images)
	for i := 0; p.Sanitizer != nil && i < len(drivers); i++ {
		drivers[i] = sanitized(drivers[i].(*driver), p.Sanitizer)
	}
	return drivers, nil
}
