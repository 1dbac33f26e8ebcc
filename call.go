package ferry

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
	kind   mapping.Directive
	// columns holds a Target's Rows.
	columns []uint64
	// endsData is set for the exit of a Data region, and bodyFailed with it.
	endsData, bodyFailed bool
	launch               goLaunch
	track                int
}

var allowedTypes = [...]MapType{
	mapping.EnterData: partTypes &^ Delete,
	mapping.ExitData:  partTypes,
	mapping.Update:    ToFrom | Present,
	mapping.Region:    partTypes&^Delete | Private,
}

// prepare reads the data's pointers and runs its mappers. The caller must reset c afterwards.
func (c *call) prepare(d *Device, op *opHeader, maps []Map) (err error) {
	defer queue.Recover(&err)
	c.device, c.args, c.kind, c.endsData = d, append(c.args[:0], maps...), op.kind, false
	c.walk.Reset(d.runtime.types)
	c.Reset(op.kind, d.actor.Device, c, d.runtime.unified)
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
func (c *call) prepareExit(copyBack bool, at *abi.Location) {
	c.Reset(mapping.ExitData, c.device.actor.Device, c, c.device.runtime.unified)
	c.kind, c.endsData, c.bodyFailed = mapping.ExitData, true, !copyBack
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
		c.Kernel, err = c.device.actor.Lookup(&kernel.image.program, kernel.name)
		return err
	case !c.device.actor.OnHost:
		return fmt.Errorf("kernel %s is a Go function, which needs a host device", kernel.name)
	case s.teams[1] > 1 || s.teams[2] > 1:
		return fmt.Errorf("kernel %s is a Go function, whose teams have one dimension", kernel.name)
	}
	c.launch.kernel, c.launch.args, c.launch.execute = kernel, c.args, c.device.runtime.execute
	c.Kernel = &c.launch
	return nil
}

func (m *Map) check(kind mapping.Directive) error {
	switch {
	case m.form == formNone:
		return errors.New("the Map is empty")
	case m.typ&^allowedTypes[kind] != 0:
		return fmt.Errorf("this operation does not take the map type %v", m.typ&^allowedTypes[kind])
	case m.typ&Private != 0 && m.typ&^(Private|To) != 0:
		return errors.New("only To goes with Private")
	case kind == mapping.Update && m.typ&ToFrom == ToFrom:
		return errors.New("an update goes To or From, not both")
	case m.form == formStrided && kind != mapping.Update:
		return errors.New("only Update takes Strided")
	case m.form >= formWord && kind != mapping.Region:
		return errors.New("only Target takes a Value or a Buffer")
	}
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
	case m.form == formBuffer:
		if err := m.details.block.acquireOn(c.device); err != nil {
			return err
		}
		c.blocks = append(c.blocks, m.details.block)
	case m.form >= formWord || m.typ&Private != 0:
		if !info.Plain() {
			return fmt.Errorf("%v %w by value, because it holds pointers", m.element(), ErrUnmappable)
		}
	case m.form == formStrided:
		return c.followStrided(m, info)
	case m.form == formFields && m.pointer != nil:
		return c.followFields(m, kind)
	case !info.Flat():
		return c.walk.Follow(m.ref())
	}
	return nil
}

func (c *call) followFields(m *Map, kind mapping.Directive) error {
	parts, err := refsOf(m.details.parts)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = m.details.parts[i].check(kind)
	}
	if err != nil {
		return err
	}
	return c.walk.FollowParts(m.ref(), parts)
}

func (c *call) followStrided(m *Map, info *deep.Info) error {
	width, stride := m.details.width, m.details.stride
	if width < 1 || stride < width {
		return fmt.Errorf("width %d and stride %d are not 1 <= width <= stride", width, stride)
	}
	run := m.ref()
	for first := uint64(0); first < m.count; first += uint64(stride) {
		run.Pointer, run.Count = unsafe.Add(m.pointer, first*info.Size()), min(width, int(m.count-first))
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
	switch base = uint64(uintptr(m.pointer)); {
	case m.form == formWord:
		return m.count, t | mapping.Literal, true
	case m.form == formBuffer:
		return uint64(m.details.block.address) + m.details.offset, t | mapping.Literal, true
	case m.pointer == nil:
		return 0, t | mapping.Literal, true
	case m.count == 0 || info.Size() == 0:
		return uint64(deep.Nothing()), t | mapping.Literal, true
	case m.form == formValue:
		return base, t | mapping.Private | mapping.To, true
	case m.typ&Private != 0 || info.Flat() && m.form <= formPointer:
		return base, t | mapping.Type(m.typ), true
	}
	return base, t | mapping.LookupOnly, c.kind == mapping.Region
}

func (c *call) setRows() {
	n := len(c.args)
	c.columns = slices.Grow(c.columns[:0], 3*n+1)[:3*n+1] // one more, so that each column has an address
	for i := range c.args {
		base, t, _ := c.rowOf(i)
		c.columns[i], c.columns[n+i], c.columns[2*n+i] = base, c.args[i].count*c.infos[i].Size(), uint64(t)
	}
	c.Rows.Count, c.Rows.Bases, c.Rows.Begins, c.Rows.Sizes, c.Rows.Types = n, &c.columns[0], &c.columns[0], &c.columns[n], &c.columns[2*n]
}

// AddItems implements construct.Source. It adds what was followed, and then each argument in order.
func (c *call) AddItems(list *mapping.List) error {
	c.walk.AddTo(list)
	for i := range c.args {
		switch base, t, hasRow := c.rowOf(i); {
		case t.Has(mapping.Literal):
			list.Add(&mapping.Row{Base: mapping.HostAddr(base), Type: t})
		case hasRow:
			c.walk.AddFlat(list, c.args[i].pointer, int(c.args[i].count), c.infos[i], t, c.args[i].name)
		}
	}
	if c.endsData {
		list.EndDataRegion(c.bodyFailed)
	}
	return nil
}

// Origin implements construct.Source.
func (c *call) Origin(label uintptr, r mapping.Range) *mapping.Origin { return c.walk.Origin(label, r) }

// Warn implements construct.Source.
func (c *call) Warn(err *construct.Error) {
	c.device.runtime.logger.Warn("ferry: a map check failed on unified memory", "device", c.device.number, "error", err)
}
