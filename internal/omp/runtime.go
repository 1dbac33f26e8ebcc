// Package omp is the front end for programs that LLVM compiles: it turns the C shim's
// calls into constructs, and their failures into LLVM's messages.
package omp

import (
	"io"
	"sync/atomic"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/settings"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/info"
	"github.com/ferry/ferry/internal/tools/recorder"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
)

// Status tells the shim how a call went. It mirrors enum ferry_status in shim.h.
type Status int32

// The statuses. With Failed and Fatal, the reason has been printed.
const (
	OK         Status = iota
	FallBack          // the caller runs its host version
	Failed            // the routine returns its error value
	Fatal             // the shim aborts
	HandedOver        // a stream has the directive, and will end its deferral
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
	// EndDeferral ends a directive that has been handed over.
	EndDeferral    func(deferral uintptr, _ Status)
	WithLoaderLock func(work func())
	FileAt         func(address uintptr) InFile
	NewThread      func()
	Unwind         event.Unwinder
	Signals        recorder.Signals
	// Go starts a goroutine that may touch the program's memory.
	Go func(run func())
	// These are those of platform.Process.
	CallOut   uintptr
	Sanitizer platform.Sanitizer
}

// An InFile describes an address in an executable or a library.
type InFile struct {
	Extent     mapping.Range // of the whole file
	Segment    uintptr       // where the readable memory around the address begins
	IsWritable bool
	Path       string // empty for the executable
}

// A Runtime serves one process.
type Runtime struct {
	settings    settings.Settings
	shim        Shim
	platforms   *platform.Set
	info        *info.Log
	recorder    *recorder.Recorder
	keepsStacks bool

	// Constructs read these, and only registration and new threads write them.
	devices   offload.Registry
	threads   atomic.Pointer[[]*thread]
	files     atomic.Pointer[[]file]
	policy    atomic.Int32
	unified   atomic.Bool
	closings  atomic.Uint64                    // of libraries
	observers atomic.Pointer[[]event.Observer] // nil while there is none

	origins     probe.Registry[uintptr, *mapping.Origin] // by the address of the map name
	columns     probe.Registry[uintptr, *fortranNames]   // by the address of a directive's map names
	labels      probe.Registry[abi.FortranName, *byte]   // the map names that ferry has made
	locations   probe.Registry[written, abi.Location]
	warned      probe.Registry[any, struct{}]             // the directives and the refusals that have had their warning
	interops    probe.Registry[uint64, *actors.Stream]    // by the handle in the object
	overwritten probe.Registry[uintptr, mapping.HostAddr] // see returnAddresses
	handles     atomic.Uint64

	// mu guards requires and the writing of the lists above. A construct on a known thread never takes it.
	mu       probe.Mutex
	requires *abi.Requires // nil until some file has stated its own
}

// New returns a runtime without devices. They come with the first image for them.
func New(shim Shim) *Runtime {
	r := &Runtime{
		shim:        shim,
		info:        info.NewLog(shim.Stderr),
		interops:    probe.NewRegistry[uint64, *actors.Stream]("interop objects"),
		origins:     probe.NewRegistry[uintptr, *mapping.Origin]("variable names"),
		columns:     probe.NewRegistry[uintptr, *fortranNames]("variable names"),
		labels:      probe.NewRegistry[abi.FortranName, *byte]("variable names"),
		locations:   probe.NewRegistry[written, abi.Location]("locations"),
		warned:      probe.NewRegistry[any, struct{}]("warnings"),
		overwritten: probe.NewRegistry[uintptr, mapping.HostAddr]("device pointers in use"),
	}
	r.threads.Store(new([]*thread))
	r.files.Store(new([]file))
	r.policy.Store(int32(Default))

	var reader *settings.Reader
	r.settings, reader = settings.Read(shim.Getenv)
	r.platforms = platform.Open(&platform.Process{Settings: reader, Go: shim.Go, Log: r.info.Explain, CallOut: shim.CallOut, Sanitizer: shim.Sanitizer})
	reader.Warn = r.warn
	for _, setting := range reader.All {
		if setting.Err != nil && !setting.ByLibomp {
			r.warn(setting.Err)
		}
	}
	r.startStacks()
	r.SetInfo(uint32(r.settings.Info))
	r.recorder = recorder.Start(recorder.Process{Getenv: shim.Getenv, Timeline: r.settings.Timeline, Signals: shim.Signals, Go: shim.Go, Warn: r.warn})
	for _, observer := range r.recorder.Observers {
		r.SetObserver(observer, true)
	}
	if shim.Sanitizer != nil && shim.Getenv(settings.CheckDir) == "" { // ferry check has blocks of its own
		r.SetObserver(exactBlocks{shim.Sanitizer}, true)
	}
	r.devices.Init(offload.Process{
		Platforms: r.platforms, Go: shim.Go, WithLoaderLock: shim.WithLoaderLock, Wrap: r.recorder.Wrap, Warn: r.warn,
		IsWritable: func(variable mapping.HostAddr) bool { return shim.FileAt(uintptr(variable)).IsWritable },
		Site:       func(d *offload.Device) *event.Site { return r.site(Caller{}, "", d) },
	})
	return r
}

// DeviceCount returns the number of devices, which is also the host's number.
func (r *Runtime) DeviceCount() int { return len(r.devices.Devices()) }
