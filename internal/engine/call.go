package engine

import (
	"context"
	"errors"
	"fmt"
	"unsafe"

	"github.com/ferry/ferry/internal/construct"
	"github.com/ferry/ferry/internal/engine/coherence"
	"github.com/ferry/ferry/internal/engine/deep"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A call is an Op's maps turned into a construct. Its buffers are reused.
type call struct {
	construct.Construct
	walk   deep.Walk
	device *Device
	args   []Map
	infos  []*deep.Info // of each argument's element
	blocks []*block     // the buffers that the kernel is using
	claim  coherence.Claim
	launch goLaunch
	track  int

	kind                  mapping.Directive
	columns               []uint64 // of the Rows
	ranges                []mapping.Range
	known                 knownTypes
	origins               []*mapping.Origin // by argument, to use again
	usesWalk, usesOrigins bool              // until reset
	endsData, bodyFailed  bool              // it is the exit of a Data region
}

// prepare reads the data's pointers and runs its mappers. The caller must reset c afterwards.
func (c *call) prepare(ctx context.Context, d *Device, op *opHeader, maps []Map) error {
	c.device, c.kind, c.endsData, c.launch.only.ctx, c.launch.hasRun = d, op.kind, false, ctx, false
	c.args = append(c.args[:0], maps...)
	c.Reset(op.kind, d.core.Device, c, d.runtime.options.UnifiedMemory)
	if op.kind == mapping.Region {
		if err := c.chooseKernel(op.kernel, &op.shape); err != nil {
			return err
		}
	}
	if i, err := c.setRows(); err != nil {
		return fmt.Errorf("argument %d: %w", i, err)
	}
	if !d.runtime.registry.isEmpty() && op.kind != mapping.ExitData {
		if err := c.refuseRegistered(); err != nil {
			return err
		}
	}
	if op.at != nil {
		c.observe(op.at)
	}
	return nil
}

// prepareExit turns a Data region's entry into its exit.
func (c *call) prepareExit(bodyFailed bool, at *event.GoCall) {
	c.Reset(mapping.ExitData, c.device.core.Device, c, c.device.runtime.options.UnifiedMemory)
	c.kind, c.endsData, c.bodyFailed = mapping.ExitData, true, bodyFailed
	c.observe(at)
}

// reset lets go of all that the call refers to.
func (c *call) reset() {
	for i := range c.args {
		c.args[i].Pointer, c.args[i].Details = nil, nil
	}
	if c.launch.kernel, c.launch.only.ctx = nil, nil; len(c.blocks) > 0 {
		releaseAll(c.blocks)
		clear(c.blocks)
		c.blocks = c.blocks[:0]
	}
	if c.usesWalk {
		c.usesWalk = false
		c.walk.Reset(nil)
	}
	if c.usesOrigins {
		c.dropBusyOrigins()
	}
}

func (c *call) chooseKernel(kernel *Kernel, s *shape) error {
	c.Launch.Teams, c.Launch.Threads, c.Launch.SharedBytes = s.teams, s.threads, s.sharedBytes
	switch {
	case kernel == nil || kernel.run == nil && kernel.image == nil:
		return errors.New("the kernel is nil")
	case max(s.teams[0], s.threads[0], s.sharedBytes) == badSize:
		return errors.New("the teams, the threads or the shared bytes are negative or above 2^31, or have over three dimensions")
	case kernel.image != nil:
		return c.chooseFromImage(kernel)
	case !c.device.core.OnHost:
		return fmt.Errorf("kernel %s is a Go function, which needs a host device", kernel.name)
	case s.teams[1] > 1 || s.teams[2] > 1:
		return fmt.Errorf("kernel %s is a Go function, whose teams have one dimension", kernel.name)
	}
	if checker := c.device.runtime.observers.checker; checker != nil {
		kernel = kernel.checkedBy(checker)
	}
	c.launch.kernel, c.launch.args, c.launch.execute = kernel, c.args, c.device.runtime.options.Executor
	c.Kernel = &c.launch
	return nil
}

// follow checks a map and walks what it reaches, unless it is a single run of bytes.
func (c *call) follow(i int) error {
	m := &c.args[i]
	if err := m.check(c.kind); err != nil {
		return err
	}
	info := c.describe(m)
	switch c.infos[i] = info; {
	case m.Form == FormBuffer:
		if err := m.Details.View.block.acquireOn(c.device); err != nil {
			return err
		}
		c.blocks = append(c.blocks, m.Details.View.block)
	case m.Form == FormHandle:
	case m.Form >= FormWord || m.Type.Has(mapping.Private):
		if !info.Plain() {
			return fmt.Errorf("%v %w by value, because it holds pointers", m.element(), deep.ErrUnmappable)
		}
	case m.Form == FormStrided, m.Form == FormFields && m.Pointer != nil, !info.Flat():
		return c.walkFrom(m, info)
	}
	return nil
}

// walkFrom runs the program's mappers, which may panic.
func (c *call) walkFrom(m *Map, info *deep.Info) (err error) {
	defer queue.Recover(&err)
	switch c.useWalk(); {
	case m.Form == FormStrided:
		return c.followStrided(m, info)
	case m.Form == FormFields && m.Pointer != nil:
		return c.followFields(m, c.kind)
	}
	return c.walk.Follow(m.ref())
}

func (c *call) useWalk() {
	if !c.usesWalk {
		c.usesWalk = true
		c.walk.Reset(c.device.runtime.types)
	}
}

func (c *call) followFields(m *Map, kind mapping.Directive) error {
	parts, err := RefsOf(m.Details.Parts)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = m.Details.Parts[i].check(kind)
	}
	if err != nil {
		return err
	}
	return c.walk.FollowParts(m.ref(), parts)
}

func (c *call) followStrided(m *Map, info *deep.Info) error {
	width, stride := m.Details.Width, m.Details.Stride
	if width < 1 || stride < width {
		return fmt.Errorf("width %d and stride %d are not 1 <= width <= stride", width, stride)
	}
	run := m.ref()
	for first := uint64(0); first < m.Count; first += uint64(stride) {
		run.Pointer, run.Count = unsafe.Add(m.Pointer, first*info.Size()), min(width, int(m.Count-first))
		if err := c.walk.Follow(run); err != nil {
			return err
		}
	}
	return nil
}

// AddItems implements construct.Source. It adds what was followed, and then each argument in order.
func (c *call) AddItems(list *mapping.List) error {
	c.useWalk()
	c.walk.AddTo(list)
	for i := range c.args {
		switch base, t, hasRow := c.rowOf(i); {
		case t.Has(mapping.Literal):
			list.Add(&mapping.Row{Base: mapping.HostAddr(base), Type: t})
		case hasRow:
			c.walk.AddFlat(list, c.args[i].Pointer, int(c.args[i].Count), c.infos[i], t, c.args[i].Name)
		}
	}
	if c.endsData {
		list.EndDataRegion(c.bodyFailed)
	}
	return nil
}

// Origin implements construct.Source.
func (c *call) Origin(label uintptr, r mapping.Range) *mapping.Origin {
	if i := ^label; i < construct.MaxRows {
		return c.originOfRow(int(i))
	}
	return c.walk.Origin(label, r)
}

// Warn implements construct.Source.
func (c *call) Warn(err *construct.Error) {
	c.device.runtime.options.Logger.Warn("ferry: a map check failed on unified memory", "device", c.device.core.Number, "error", err)
}
