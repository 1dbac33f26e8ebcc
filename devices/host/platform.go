package host

import (
	"debug/elf"
	"errors"
	"os"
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
	count       int
	onlyLibomp  bool
	imageFolder string // if images are to be files
	controls    func(device int) controls.Device

	configured sync.Map // the numbers of the devices that have their controls
	libomp     privateLibomp
}

const maxDevices = 64

func newPlatform(process *platform.Process) platform.Platform {
	r := process.Settings
	p := &processors{
		Process:     process,
		count:       r.Integer("FERRY_HOST_DEVICES", "the number of host devices", usualDevices, 0, maxDevices),
		onlyLibomp:  r.Word("FERRY_KERNEL_RUNTIME", "whose threads a host device's kernels have", "ferry", "libomp") == "libomp",
		imageFolder: r.Text("FERRY_IMAGE_DIR", "a folder in which to leave the images of host devices, for profilers"),
		controls:    controls.Read(r),
	}
	if p.imageFolder == "" && r.Getenv("PERF_BUILDID_DIR") != "" { // perf sets it for the program that it starts
		p.imageFolder = os.TempDir()
	}
	return p
}

func (*processors) Takes(image []byte) bool               { return abi.MachineOf(image) == elf.EM_X86_64 }
func (*processors) Fit([]byte, devices.Info) (int, error) { return 1, nil }
func (*processors) UnloadsAtExit([]byte) bool             { return false }

func (p *processors) Drivers() (drivers []devices.Driver, _ error) {
	if p.count == 0 {
		return nil, errors.New("FERRY_HOST_DEVICES is 0")
	}
	for index := range p.count {
		drivers = append(drivers, &driver{index: index, imageFolder: p.imageFolder})
	}
	return drivers, nil
}
