// Package engine runs the operations of the Go API. It orders them as tasks, turns their
// maps into constructs, and keeps the buffers. Package ferry documents what each one promises.
package engine

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"reflect"
	"sync"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/engine/deep"
	"github.com/ferry/ferry/internal/engine/depend"
	"github.com/ferry/ferry/internal/offload"
)

// Options are those of the API, checked and with their defaults, but for a nil Executor.
type Options struct {
	Drivers                  []devices.Driver
	UnifiedMemory            bool
	Mappers                  map[reflect.Type]deep.Mapper
	Executor                 func(work func())
	MaxQueued                int
	Logger                   *slog.Logger
	Check, Profile, Timeline io.Writer
	// NewError makes the API's error for an operation. name may be empty.
	NewError func(op string, device int, name string, cause error) error
}

// A Runtime is a set of devices and the work that has been submitted to them.
type Runtime struct {
	options Options
	devices []*Device
	types   *deep.Types
	workers sync.WaitGroup // the goroutines of the default executor

	calls     sync.Pool // of *call, for submitted operations
	graph     depend.Graph
	backlog   backlog
	observers observers
	close     func() error
}

// Open returns a runtime, whose devices each start at their first use.
func Open(o *Options) *Runtime {
	rt := &Runtime{options: *o, types: deep.NewTypes(o.Mappers)}
	if o.Executor == nil {
		rt.options.Executor = rt.workers.Go
	}
	rt.calls.New = func() any { return new(call) }
	rt.observers.start(o)
	rt.backlog.limitTo(o.MaxQueued)
	rt.close = sync.OnceValue(rt.shutdown)

	system := actors.NewSystem(rt.options.Executor)
	for number, driver := range o.Drivers {
		if rt.observers.checker != nil {
			driver = rt.observers.checker.Strict(driver)
		}
		rt.devices = append(rt.devices, &Device{runtime: rt, core: offload.NewDevice(system, driver, number)})
	}
	return rt
}

// Devices returns the runtime's own list of its devices.
func (rt *Runtime) Devices() []*Device { return rt.devices }

// DependedOn returns the number of addresses and streams by which tasks are still ordered.
func (rt *Runtime) DependedOn() int { return rt.graph.Len() }

// Wait blocks until no task is left, and returns the first failure that has not been seen.
func (rt *Runtime) Wait(ctx context.Context) error {
	select {
	case <-rt.backlog.idle():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	err := rt.backlog.takeFailure()
	rt.graph.Prune(isSettled)
	return err
}

// Close waits for the tasks and closes the devices, once.
func (rt *Runtime) Close() error { return rt.close() }

func (rt *Runtime) shutdown() error {
	rt.backlog.close()
	errs := []error{rt.Wait(context.Background()), rt.observers.finish(rt.devices)}
	for _, d := range rt.devices {
		errs = append(errs, d.close())
	}
	rt.workers.Wait()
	return errors.Join(errs...)
}
