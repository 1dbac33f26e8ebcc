package ferry

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"reflect"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/internal/engine/deep"
)

// Options configures a Runtime. The zero value and nil give the defaults.
type Options struct {
	// Drivers are the runtime's devices, in order; it opens and closes them. The
	// default is four host devices.
	Drivers []devices.Driver

	// UnifiedMemory lets kernels work on the host's own storage. Maps are then
	// recorded but move nothing, unless they are Close.
	UnifiedMemory bool

	// Mappers choose what a deep copy moves of their types.
	Mappers []Mapper

	// Executor runs the runtime's background work: submitted operations, their
	// callbacks, and the teams of Go kernels. It must queue work and return without
	// waiting, and keep running its queue until Close returns. The default starts
	// goroutines.
	Executor func(work func())

	// MaxQueued bounds the submitted operations that have not ended. At the bound
	// Submit waits and TrySubmit refuses. Zero means no bound. An operation's own
	// function may submit beyond the bound, where waiting might never end.
	MaxQueued int

	// Budgets, if not empty, has for each device the bytes that registered data and the maps of
	// running Targets may take there, or 0 for all that the driver gives. What Enter, Data
	// and NewBuffer allocate is not counted.
	Budgets []uint64

	// Place, if not nil, returns the device of each Target that is given to the Runtime, once that is ready. It must
	// choose among the candidates, of which ferry would take the first. As with [Future.OnDone], it must not block or panic.
	Place func(ctx context.Context, name string, candidates []Candidate) (device int)

	// Observe, if not nil, is called as each operation starts and as it ends, before its
	// future does. As with [Future.OnDone], it must not block or panic.
	Observe func(Event)

	// Logger, if not nil, gets warnings, and failures at the debug level.
	Logger *slog.Logger

	// Check and Profile, if not nil, get at Close the reports of ferry check and ferry
	// profile. Timeline gets a trace for Perfetto as the work goes on. They see maps
	// and kernels, not Buffers, and they slow the runtime down.
	Check, Profile, Timeline io.Writer
}

// A Runtime is a set of devices and the work that has been submitted to them.
// Runtimes share nothing.
type Runtime engine.Runtime

func (rt *Runtime) inner() *engine.Runtime { return (*engine.Runtime)(rt) }

// Open returns a runtime, which the caller must close. Each device starts at its first use.
func Open(options *Options) (*Runtime, error) {
	o := *cmp.Or(options, &Options{})
	if o.MaxQueued < 0 {
		return nil, fmt.Errorf("ferry: MaxQueued is negative: %d", o.MaxQueued)
	}
	mappers, err := mapperTable(o.Mappers)
	if err != nil {
		return nil, err
	}
	if len(o.Drivers) == 0 {
		o.Drivers = host.Drivers()
	}
	for number, driver := range o.Drivers {
		if driver == nil {
			return nil, fmt.Errorf("ferry: driver %d is nil", number)
		}
		if info := driver.Info(); o.UnifiedMemory && !info.SharesHostMemory {
			return nil, fmt.Errorf("ferry: %s cannot use unified memory", info.Name)
		}
	}
	if len(o.Budgets) > 0 && len(o.Budgets) != len(o.Drivers) {
		return nil, fmt.Errorf("ferry: there are %d Budgets for %d devices", len(o.Budgets), len(o.Drivers))
	}
	return (*Runtime)(engine.Open(&engine.Options{
		Budgets: o.Budgets, Place: innerPlace(o.Place), Observe: innerObserve(o.Observe),
		Drivers: o.Drivers, UnifiedMemory: o.UnifiedMemory, Mappers: mappers, Executor: o.Executor, MaxQueued: o.MaxQueued,
		Logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), Check: o.Check, Profile: o.Profile, Timeline: o.Timeline, NewError: newError,
	})), nil
}

func mapperTable(mappers []Mapper) (map[reflect.Type]deep.Mapper, error) {
	table := map[reflect.Type]deep.Mapper{}
	for i, m := range mappers {
		switch {
		case m.parts == nil:
			return nil, fmt.Errorf("ferry: mapper %d was not made by NewMapper", i)
		case table[m.typ] != nil:
			return nil, fmt.Errorf("ferry: %v has two mappers", m.typ)
		}
		table[m.typ] = m.parts
	}
	return table, nil
}

// Devices returns the runtime's devices.
func (rt *Runtime) Devices() []*Device {
	var all []*Device
	for _, d := range rt.inner().Devices() {
		all = append(all, (*Device)(d))
	}
	return all
}

// Device returns the device with the given number, and panics if there is none.
func (rt *Runtime) Device(number int) *Device { return (*Device)(rt.inner().Devices()[number]) }

// Wait blocks until no submitted operation is left, or ctx is done. It returns
// the first failure that has not been seen, and marks all failures as seen.
// An operation that calls it would wait for itself.
func (rt *Runtime) Wait(ctx context.Context) error { return rt.inner().Wait(ctx) }

// Close refuses new submissions, waits for the earlier ones, and releases every mapping, buffer
// and stream. Registered data is brought back to the host, and nothing else is. It returns what Wait would,
// and any driver's error. It must not be called from a kernel or a callback.
func (rt *Runtime) Close() error { return rt.inner().Close() }
