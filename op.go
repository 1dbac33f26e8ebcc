package ferry

import (
	"context"

	"github.com/ferry/ferry/internal/engine"
	"github.com/ferry/ferry/mapping"
)

// An Op describes an operation. It does nothing until it is given to a [Device] or
// a [Stream], which may happen any number of times.
//
// If an operation fails or is skipped, the reference counts are as they were before it, unless a
// driver has panicked while an Exit freed memory. What a failed kernel has stored in
// data that stays on the device is not undone.
type Op struct{ inner engine.Op }

// Enter adds a reference to each map's data, as target enter data does.
func Enter(maps ...Map) (op Op) {
	op.inner.SetConstruct("enter", mapping.EnterData, nil, innerMaps(maps))
	return op
}

// Exit releases a reference to each map's data, as target exit data does. Data
// that is not mapped is ignored.
func Exit(maps ...Map) (op Op) {
	op.inner.SetConstruct("exit", mapping.ExitData, nil, innerMaps(maps))
	return op
}

// Update copies each map's data To or From the device, whatever its count. Data
// that is not mapped is ignored. Pointers keep their values on both sides.
func Update(maps ...Map) (op Op) {
	op.inner.SetConstruct("update", mapping.Update, nil, innerMaps(maps))
	return op
}

// Target maps the arguments, runs the kernel on them, and releases them. If the
// kernel fails, nothing is copied back. An argument may also come from a [Handle].
func Target(kernel *Kernel, args ...Map) (op Op) {
	op.inner.SetConstruct("target", mapping.Region, (*engine.Kernel)(kernel), innerMaps(args))
	return op
}

// Teams returns a Target that runs its kernel in x teams. The default is one. On a
// GPU the teams are the blocks of a grid, which may have two more dimensions.
func (op Op) Teams(x int, yz ...int) Op {
	op.inner.SetTeams(x, yz)
	return op
}

// Threads returns a Target whose teams have that many threads on a GPU. The default is one.
func (op Op) Threads(x int, yz ...int) Op {
	op.inner.SetThreads(x, yz)
	return op
}

// SharedBytes returns a Target whose teams each have n bytes of dynamic shared memory on a GPU.
func (op Op) SharedBytes(n int) Op {
	op.inner.SetSharedBytes(n)
	return op
}

// Priority returns an Op that starts before those of a lower priority that are waiting for the same device. The
// default is 0. Among equals the one that was submitted first is favoured. It interrupts nothing.
func (op Op) Priority(priority int) Op {
	op.inner.SetPriority(priority)
	return op
}

// Named returns an Op with a name for errors, events and [Options.Place].
func (op Op) Named(name string) Op {
	op.inner.SetLabel(name)
	return op
}

// Call runs f on the host, in its place among the other operations.
func Call(f func(ctx context.Context) error) Op { return Op{engine.Call(f)} }

// Data keeps data mapped while body runs, as target data does. Once mapped, it is
// released however body ends, and copied back only if body returns nil. The body
// must not wait for work that is ordered after this operation.
func Data(body func(ctx context.Context) error, maps ...Map) Op {
	return Op{engine.Data(body, innerMaps(maps))}
}
