// Package omp is the Go half of libomptarget: it numbers the devices, keeps the
// registered programs, and turns the C shim's calls into constructs.
package omp

import (
	"debug/elf"
	"io"
	"sync/atomic"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/info"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
)

// Status tells the shim how a call went. It mirrors enum ferry_status in shim.h.
type Status int32

// The statuses. With Failed and Fatal, the reason has been printed.
const (
	OK       Status = iota
	FallBack        // the caller runs its host version
	Failed          // the routine returns its error value
	Fatal           // the shim aborts
)

// Policy is OMP_TARGET_OFFLOAD as libomp has parsed it.
type Policy int32

// The policies.
const (
	Disabled Policy = iota
	Default
	Mandatory
)

// Shim is what the C half of the library does for this one.
type Shim struct {
	Getenv func(name string) string
	Stderr io.Writer
	// DeviceRoutine returns what a host device's image calls in place of libomp's routine, or 0.
	DeviceRoutine  func(name string, device int) uintptr
	WithLoaderLock func(work func())
	// FileAt returns the executable or library that holds an address, and where its readable segment there begins.
	FileAt    func(address uintptr) (extent mapping.Range, segment uintptr)
	NewThread func()
	Signals   Signals
	// Go starts a goroutine that may touch the program's memory.
	Go func(run func())
}

// A Runtime serves one process.
type Runtime struct {
	settings settings.Settings
	shim     Shim
	info     *info.Log
	tools    tools

	// Constructs read these, and only registration and new threads write them.
	devices   atomic.Pointer[[]*device]
	threads   atomic.Pointer[[]*thread]
	binaries  atomic.Pointer[[]*registration]
	policy    atomic.Int32
	unified   atomic.Bool
	closings  atomic.Uint64                    // of libraries
	observers atomic.Pointer[[]event.Observer] // nil while there is none

	origins     probe.Registry[uintptr, *mapping.Origin]  // by the address of the map name
	warned      probe.Registry[any, struct{}]             // the directives that have had their warning
	deferred    probe.Registry[uint64, *deferral]         // by the handle that libomp holds
	interops    probe.Registry[uint64, *actors.Stream]    // by the handle in the object
	overwritten probe.Registry[uintptr, mapping.HostAddr] // see returnAddresses
	handles     atomic.Uint64

	// registry guards what follows and the writing of the lists above. A construct
	// on a known thread never takes it.
	registry probe.Mutex
	system   *actors.System
	drivers  map[elf.Machine][]devices.Driver
	unused   []string // why images have no device
	// statesRequires is true once some binary has said whether memory is unified.
	statesRequires bool
}

// New returns a runtime without devices. They come with the first image for them.
func New(shim Shim) *Runtime {
	r := &Runtime{
		shim:        shim,
		info:        info.NewLog(shim.Stderr),
		interops:    probe.NewRegistry[uint64, *actors.Stream]("interop objects"),
		origins:     probe.NewRegistry[uintptr, *mapping.Origin]("variable names"),
		warned:      probe.NewRegistry[any, struct{}]("warnings"),
		deferred:    probe.NewRegistry[uint64, *deferral]("deferred directives"),
		overwritten: probe.NewRegistry[uintptr, mapping.HostAddr]("device pointers in use"),
		drivers:     map[elf.Machine][]devices.Driver{},
	}
	r.devices.Store(new([]*device))
	r.threads.Store(new([]*thread))
	r.binaries.Store(new([]*registration))
	r.policy.Store(int32(Default))

	var all []settings.Setting
	r.settings, all = settings.Read(shim.Getenv)
	for _, setting := range all {
		if setting.Err != nil && !setting.ByLibomp {
			r.printf("omptarget warning: %v\n", setting.Err)
		}
	}
	r.SetInfo(uint32(r.settings.Info))
	r.startTools()
	return r
}

// DeviceCount returns the number of devices, which is also the host's number.
func (r *Runtime) DeviceCount() int { return len(*r.devices.Load()) }
