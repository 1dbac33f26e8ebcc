// Package engine runs the operations of the Go API. It orders them as tasks, turns their
// maps into constructs, and keeps the buffers and handles. Package ferry documents what each one promises.
package engine

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/engine/coherence"
	"github.com/ferry/ferry/internal/engine/deep"
	"github.com/ferry/ferry/internal/engine/depend"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/trace/probe"
)

// Options are those of the API, checked and with their defaults, but for a nil Executor.
type Options struct {
	Drivers                  []devices.Driver
	UnifiedMemory            bool
	Mappers                  map[reflect.Type]deep.Mapper
	Executor                 func(work func())
	MaxQueued                int
	Budgets                  []uint64
	Place                    func(ctx context.Context, name string, candidates []Candidate) int
	Observe                  func(Event)
	Logger                   *slog.Logger
	Check, Profile, Timeline io.Writer
	// NewError makes the API's error for an operation. name may be empty.
	NewError func(op string, device int, name string, cause error) error
}

// A Runtime is a set of devices and the work that has been submitted to them.
type Runtime struct {
	options             Options
	devices             []*Device
	types               *deep.Types
	hasProgramsExecutor bool
	memories            []*coherence.Memory // of the devices
	tasks, calls        sync.Pool
	bound               *bound
	observers           observers
	close               func() error
	registry            registry
	graph               depend.Graph
	backlog             backlog
	workers             sync.WaitGroup // the goroutines of the default executor
}

// Open returns a runtime, whose devices each start at their first use.
func Open(o *Options) *Runtime {
	rt := &Runtime{options: *o, types: deep.NewTypes(o.Mappers)}
	if rt.hasProgramsExecutor = o.Executor != nil; !rt.hasProgramsExecutor {
		rt.options.Executor = rt.workers.Go
	}
	rt.calls.New = func() any { return new(call) }
	rt.observers.start(o)
	rt.bound, rt.graph.IsSettled = newBound(rt, o.MaxQueued), isSettled
	rt.registry.handles = probe.NewRegistry[devices.Addr, *Handle]("handles")
	rt.close = sync.OnceValue(rt.shutdown)

	system, budgets := actors.NewSystem(rt.options.Executor), make([]uint64, len(o.Drivers))
	copy(budgets, o.Budgets)
	for number, driver := range o.Drivers {
		if rt.observers.checker != nil {
			driver = rt.observers.checker.Strict(driver, number)
		}
		d := newDevice(rt, offload.NewDevice(system, driver, number), budgets[number])
		rt.devices, rt.memories = append(rt.devices, d), append(rt.memories, d.memory)
	}
	return rt
}

// Devices returns the runtime's own list of its devices.
func (rt *Runtime) Devices() []*Device { return rt.devices }

// DependedOn returns the number of addresses by which tasks are still ordered.
func (rt *Runtime) DependedOn() int { return rt.graph.Len() }

// Wait blocks until no task is left, and returns the first failure that has not been seen.
func (rt *Runtime) Wait(ctx context.Context) error {
	if err := rt.backlog.awaitEmpty(ctx); err != nil {
		return err
	}
	err := rt.takeFailure()
	rt.graph.Prune()
	return err
}

// isBusy reports whether some device has a submitted construct that is ready or running.
func (rt *Runtime) isBusy() bool {
	return slices.ContainsFunc(rt.devices, func(d *Device) bool { return d.load.Load() > 0 })
}

// Close waits for the tasks and closes the devices, once.
func (rt *Runtime) Close() error { return rt.close() }

func (rt *Runtime) shutdown() error {
	rt.backlog.close()
	errs := []error{rt.Wait(context.Background()), rt.unregisterAll(), rt.observers.finish(rt.devices)}
	for _, d := range rt.devices {
		errs = append(errs, d.close())
	}
	rt.workers.Wait()
	return errors.Join(errs...)
}
