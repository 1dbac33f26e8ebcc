// Package actors carries out what the map rules decide. A device actor owns each
// device's life, stream actors run its work in order, and entry actors order
// the updates that meet at one mapping.
//
// Handing work to another goroutine costs more than a whole small region. So a
// blocking caller runs an idle stream's work itself, and the actors that only
// keep order run on whichever goroutine sends to them.
package actors

import (
	"errors"
	"log/slog"
	"math"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/ferry/ferry/internal/trace/probe"
)

// ErrClosed is the error of work that is given to a closed device or stream.
var ErrClosed = errors.New("closed")

// A System is the home of the actors of one or more devices. It needs no
// closing: an actor with an empty mailbox has no goroutine.
type System struct {
	root       *actor.RootContext
	background actor.Dispatcher
}

// dispatcher adapts a function to protoactor. Its throughput is unlimited,
// because the yield at the limit would park a thread that came from C.
type dispatcher func(run func())

func (d dispatcher) Schedule(run func()) { d(run) }
func (d dispatcher) Throughput() int     { return math.MaxInt }

var onSender = dispatcher(func(run func()) { run() })

// NewSystem returns a system whose stream actors run through execute, which
// must call its argument soon and on another goroutine. Nil starts goroutines.
func NewSystem(execute func(run func())) *System {
	if execute == nil {
		execute = func(run func()) { go run() }
	}
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
	// The registry comes with 32,768 maps, which every collection would trace.
	registry := system.ProcessRegistry.LocalPIDs
	registry.LocalPIDs = append(registry.LocalPIDs[:0:0], registry.GetBucket("eventstream"))
	return &System{root: system.Root, background: pastGoexit(execute)}
}

// pastGoexit runs a mailbox again if a kernel ends its goroutine. It would otherwise count as running for ever.
func pastGoexit(execute func(run func())) (schedule dispatcher) {
	schedule = func(run func()) {
		execute(func() {
			hasReturned := false
			defer func() {
				if !hasReturned { // a mailbox recovers every panic
					schedule(run)
				}
			}()
			run()
			hasReturned = true
		})
	}
	return schedule
}

func (s *System) spawn(a actor.Actor, on actor.Dispatcher) *actor.PID {
	defer probe.Begin().End(probe.RegistryWrite, "actors")
	return s.root.Spawn(actor.PropsFromProducer(func() actor.Actor { return a },
		actor.WithMailbox(actor.UnboundedLockfree()), actor.WithDispatcher(on)))
}

func (s *System) stop(pid *actor.PID) {
	defer probe.Begin().End(probe.RegistryWrite, "actors")
	s.root.Stop(pid)
}
