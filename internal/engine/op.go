package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// An Op describes an operation.
type Op struct {
	opHeader

	// The first few maps are held by value, so that making an Op allocates nothing.
	few  [6]Map
	n    int
	many []Map
}

type opHeader struct {
	name        string // of its kind
	label       string // the program's own name for it
	priority    int
	usesHandles bool
	cleansUp    bool // a failure that it inherits does not stop it
	kind        mapping.Directive
	kernel      *Kernel
	shape       shape
	at          *event.GoCall // set when it is given, if there is an observer
	// staged begins an operation that is not a single construct.
	staged func(t *Task) (*stage, error)
}

func stagedOp(name string, begin func(*Task) (*stage, error)) Op {
	return Op{opHeader: opHeader{name: name, staged: begin}}
}

// SetConstruct makes a zero Op one directive. Only a Region has a kernel.
func (op *Op) SetConstruct(name string, kind mapping.Directive, kernel *Kernel, maps []Map) {
	if op.name, op.kind, op.kernel = name, kind, kernel; len(maps) <= len(op.few) {
		op.n = copy(op.few[:], maps)
	} else {
		op.many = make([]Map, len(maps))
		copy(op.many, maps)
	}
	for i := range maps {
		if maps[i].Form == FormHandle {
			op.usesHandles = true
		}
	}
}

// SetLabel names op in events and errors.
func (op *Op) SetLabel(label string) { op.label = label }

// SetPriority sets op's place among those that are ready.
func (op *Op) SetPriority(priority int) { op.priority = priority }

// title returns the name that events and placement get.
func (op *opHeader) title() string {
	if op.label == "" && op.kernel != nil {
		return op.kernel.name
	}
	return cmp.Or(op.label, op.name)
}

func (op *Op) maps() []Map {
	if op.many != nil {
		return op.many
	}
	return op.few[:op.n]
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

// SetTeams sets the number of a Region's teams.
func (op *Op) SetTeams(x int, yz []int) { op.shape.teams = sizesOf(x, yz) }

// SetThreads sets the number of each team's threads.
func (op *Op) SetThreads(x int, yz []int) { op.shape.threads = sizesOf(x, yz) }

// SetSharedBytes sets the size of each team's memory.
func (op *Op) SetSharedBytes(n int) { op.shape.sharedBytes = sizesOf(n, nil)[0] }

// Call runs f on the host, in its place among the other operations.
func Call(f func(ctx context.Context) error) Op {
	return stagedOp("call", func(t *Task) (*stage, error) { return t.body(f), nil })
}

// Data keeps data mapped while body runs.
func Data(body func(ctx context.Context) error, maps []Map) Op {
	maps = slices.Clone(maps)
	return stagedOp("data", func(t *Task) (*stage, error) {
		c, d := new(call), t.device
		if err := c.prepare(t.ctx, d, &opHeader{kind: mapping.EnterData, at: t.op.at}, maps); err != nil {
			return nil, err
		}
		// The exit releases what the entry mapped, even if body has changed the pointers.
		exit := func(bodyErr error) (*stage, error) {
			c.prepareExit(bodyErr != nil, t.op.at)
			return &stage{device: d, work: c, then: func(err error) (*stage, error) { return nil, errors.Join(bodyErr, err) }}, nil
		}
		inside := t.body(body)
		inside.then = exit
		return &stage{device: d, work: c, then: unlessFailed(inside)}, nil
	})
}
