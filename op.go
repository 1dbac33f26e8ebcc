package ferry

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// An Op describes an operation. It does nothing until it is given to a [Device] or
// a [Stream], which may happen any number of times.
//
// An operation takes effect whole or not at all: if it fails or is skipped, the
// reference counts are as they were before it.
type Op struct {
	opHeader

	// The first few maps are held by value, so that making an Op allocates nothing.
	few  [6]Map
	n    int
	many []Map
}

type opHeader struct {
	name   string
	kind   mapping.Directive
	kernel *Kernel
	shape  shape
	at     *abi.Location // set when it is given, if there is an observer
	// staged begins an operation that is not a single construct.
	staged func(t *task) (*stage, error)
}

func stagedOp(name string, begin func(*task) (*stage, error)) Op {
	return Op{opHeader: opHeader{name: name, staged: begin}}
}

func newOp(name string, kind mapping.Directive, maps []Map) (op Op) {
	if op.name, op.kind = name, kind; len(maps) <= len(op.few) {
		op.n = copy(op.few[:], maps)
	} else {
		op.many = make([]Map, len(maps))
		copy(op.many, maps)
	}
	return op
}

func (op *Op) maps() []Map {
	if op.many != nil {
		return op.many
	}
	return op.few[:op.n]
}

// Enter adds a reference to each map's data, as target enter data does.
func Enter(maps ...Map) Op { return newOp("enter", mapping.EnterData, maps) }

// Exit releases a reference to each map's data, as target exit data does. Data
// that is not mapped is ignored.
func Exit(maps ...Map) Op { return newOp("exit", mapping.ExitData, maps) }

// Update copies each map's data To or From the device, whatever its count. Data
// that is not mapped is ignored. Pointers keep their values on both sides.
func Update(maps ...Map) Op { return newOp("update", mapping.Update, maps) }

// Target maps the arguments, runs the kernel on them, and releases them. If the
// kernel fails, nothing is copied back.
func Target(kernel *Kernel, args ...Map) Op {
	op := newOp("target", mapping.Region, args)
	op.kernel = kernel
	return op
}

// shape holds the sizes of a launch. One that was out of range is badSize.
type shape struct {
	teams, threads [3]uint32
	sharedBytes    uint32
}

const badSize = math.MaxUint32

func sizesOf(x int, more []int) (sizes [3]uint32) {
	sizes[0] = uint32(x)
	for i, n := range more {
		if i > 1 || n < 1 || n > math.MaxInt32 {
			return [3]uint32{badSize}
		}
		sizes[i+1] = uint32(n)
	}
	if x < 0 || x > math.MaxInt32 {
		sizes[0] = badSize
	}
	return sizes
}

// Teams returns a Target that runs its kernel in x teams. The default is one. On a
// GPU the teams are the blocks of a grid, which may have two more dimensions.
func (op Op) Teams(x int, yz ...int) Op {
	op.shape.teams = sizesOf(x, yz)
	return op
}

// Threads returns a Target whose teams have that many threads on a GPU. The default is one.
func (op Op) Threads(x int, yz ...int) Op {
	op.shape.threads = sizesOf(x, yz)
	return op
}

// SharedBytes returns a Target whose teams each have n bytes of dynamic shared memory on a GPU.
func (op Op) SharedBytes(n int) Op {
	op.shape.sharedBytes = sizesOf(n, nil)[0]
	return op
}

// Call runs f on the host, in its place among the other operations.
func Call(f func(ctx context.Context) error) Op {
	return stagedOp("call", func(t *task) (*stage, error) {
		return &stage{host: func() error { return f(t.ctx) }}, nil
	})
}

// Data keeps data mapped while body runs, as target data does. Once mapped, it is
// released however body ends, and copied back only if body returns nil. The body
// must not wait for work that is ordered after this operation.
func Data(body func(ctx context.Context) error, maps ...Map) Op {
	maps = slices.Clone(maps)
	return stagedOp("data", func(t *task) (*stage, error) {
		c, ctx, d := new(call), t.ctx, t.device
		if err := c.prepare(d, &opHeader{kind: mapping.EnterData, at: t.op.at}, maps); err != nil {
			return nil, err
		}
		// The exit releases what the entry mapped, even if body has changed the pointers.
		exit := func(bodyErr error) (*stage, error) {
			c.prepareExit(bodyErr == nil, t.op.at)
			return &stage{device: d, work: c, then: func(err error) (*stage, error) { return nil, errors.Join(bodyErr, err) }}, nil
		}
		return &stage{device: d, work: c, then: unlessFailed(&stage{host: func() error { return body(ctx) }, then: exit})}, nil
	})
}

// A stage is one step of an operation: work on a device, or a function on the
// host. No stream is held between stages, so they cannot starve one another.
type stage struct {
	device *Device
	work   queue.Op
	host   func() error
	// then, if set, gets the stage's error and returns the next stage or the result.
	then func(error) (*stage, error)
}

func (s *stage) next(err error) (*stage, error) {
	if s.then == nil {
		return nil, err
	}
	return s.then(err)
}

func (s *stage) runOnHost() (err error) {
	defer queue.Recover(&err)
	return s.host()
}

func unlessFailed(next *stage) func(error) (*stage, error) {
	return func(err error) (*stage, error) {
		if err != nil {
			return nil, err
		}
		return next, nil
	}
}
