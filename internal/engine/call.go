package engine

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/construct"
	"github.com/ferry/ferry/internal/engine/deep"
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
	launch goLaunch
	track  int

	kind                 mapping.Directive
	columns              []uint64 // of a Region's Rows
	endsData, bodyFailed bool     // it is the exit of a Data region
}

// prepare reads the data's pointers and runs its mappers. The caller must reset c afterwards.
func (c *call) prepare(d *Device, op *opHeader, maps []Map) (err error) {
	defer queue.Recover(&err)
	c.device, c.args, c.kind, c.endsData = d, append(c.args[:0], maps...), op.kind, false
	c.walk.Reset(d.runtime.types)
	c.Reset(op.kind, d.core.Device, c, d.runtime.options.UnifiedMemory)
	if op.kind == mapping.Region {
		if err := c.chooseKernel(op.kernel, &op.shape); err != nil {
			return err
		}
	}
	for i := range c.args {
		if err := c.follow(&c.args[i], op.kind); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
	}
	if op.kind == mapping.Region {
		c.setRows()
	}
	c.observe(op.at)
	return nil
}

// prepareExit turns a Data region's entry into its exit.
func (c *call) prepareExit(bodyFailed bool, at *abi.Location) {
	c.Reset(mapping.ExitData, c.device.core.Device, c, c.device.runtime.options.UnifiedMemory)
	c.kind, c.endsData, c.bodyFailed = mapping.ExitData, true, bodyFailed
	c.observe(at)
}

// reset lets go of all that the call refers to.
func (c *call) reset() {
	releaseAll(c.blocks)
	clear(c.args)
	clear(c.blocks)
	c.walk.Reset(nil)
	c.infos, c.blocks, c.launch.kernel = c.infos[:0], c.blocks[:0], nil
}

func (c *call) chooseKernel(kernel *Kernel, s *shape) (err error) {
	c.Launch.Teams, c.Launch.Threads, c.Launch.SharedBytes = s.teams, s.threads, s.sharedBytes
	switch {
	case kernel == nil || kernel.run == nil && kernel.image == nil:
		return errors.New("the kernel is nil")
	case max(s.teams[0], s.threads[0], s.sharedBytes) == badSize:
		return errors.New("the teams, the threads or the shared bytes are negative or above 2^31, or have over three dimensions")
	case kernel.image != nil:
		c.Kernel, err = c.device.core.Lookup(&kernel.image.program, kernel.name)
		return err
	case !c.device.core.OnHost:
		return fmt.Errorf("kernel %s is a Go function, which needs a host device", kernel.name)
	case s.teams[1] > 1 || s.teams[2] > 1:
		return fmt.Errorf("kernel %s is a Go function, whose teams have one dimension", kernel.name)
	}
	c.launch.kernel, c.launch.args, c.launch.execute = kernel, c.args, c.device.runtime.options.Executor
	c.Kernel = &c.launch
	return nil
}

// follow checks a map and walks what it reaches, unless it is a single run of bytes.
func (c *call) follow(m *Map, kind mapping.Directive) error {
	if err := m.check(kind); err != nil {
		return err
	}
	info := c.device.runtime.types.Of(m.element())
	c.infos = append(c.infos, info)
	switch {
	case m.Form == FormBuffer:
		if err := m.Details.View.block.acquireOn(c.device); err != nil {
			return err
		}
		c.blocks = append(c.blocks, m.Details.View.block)
	case m.Form >= FormWord || m.Type.Has(mapping.Private):
		if !info.Plain() {
			return fmt.Errorf("%v %w by value, because it holds pointers", m.element(), deep.ErrUnmappable)
		}
	case m.Form == FormStrided:
		return c.followStrided(m, info)
	case m.Form == FormFields && m.Pointer != nil:
		return c.followFields(m, kind)
	case !info.Flat():
		return c.walk.Follow(m.ref())
	}
	return nil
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

// rowOf returns the row of an argument itself, and reports whether it has one. Only a kernel needs
// a row for a map that was followed. A value is in the row's base.
func (c *call) rowOf(i int) (base uint64, t mapping.Type, hasRow bool) {
	m, info := &c.args[i], c.infos[i]
	if c.kind == mapping.Region {
		t = mapping.TargetParam
	}
	switch base = uint64(uintptr(m.Pointer)); {
	case m.Form == FormWord:
		return m.Count, t | mapping.Literal, true
	case m.Form == FormBuffer:
		return uint64(m.Details.View.address()), t | mapping.Literal, true
	case m.Pointer == nil:
		return 0, t | mapping.Literal, true
	case m.Count == 0 || info.Size() == 0:
		return uint64(deep.Nothing()), t | mapping.Literal, true
	case m.Form == FormValue:
		return base, t | mapping.Private | mapping.To, true
	case m.Type.Has(mapping.Private) || info.Flat() && m.Form <= FormPointer:
		return base, t | m.Type, true
	}
	return base, t | mapping.LookupOnly, c.kind == mapping.Region
}

func (c *call) setRows() {
	n := len(c.args)
	c.columns = slices.Grow(c.columns[:0], 3*n+1)[:3*n+1] // one more, so that each column has an address
	for i := range c.args {
		base, t, _ := c.rowOf(i)
		c.columns[i], c.columns[n+i], c.columns[2*n+i] = base, c.args[i].Count*c.infos[i].Size(), uint64(t)
	}
	c.Rows.Count, c.Rows.Bases, c.Rows.Begins, c.Rows.Sizes, c.Rows.Types = n, &c.columns[0], &c.columns[0], &c.columns[n], &c.columns[2*n]
	c.Rows.Labels = &rowLabels[0]
}

// rowLabels name the arguments themselves, and count down from the top. The walk's count up from 1.
var rowLabels = func() (labels [construct.MaxRows]uint64) {
	for i := range labels {
		labels[i] = ^uint64(i)
	}
	return labels
}()

// AddItems implements construct.Source. It adds what was followed, and then each argument in order.
func (c *call) AddItems(list *mapping.List) error {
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
		return c.infos[i].Origin(c.args[i].Pointer, c.args[i].Name)
	}
	return c.walk.Origin(label, r)
}

// Warn implements construct.Source.
func (c *call) Warn(err *construct.Error) {
	c.device.runtime.options.Logger.Warn("ferry: a map check failed on unified memory", "device", c.device.core.Number, "error", err)
}
