package ferry

import (
	"errors"
	"fmt"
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
}

var allowedTypes = [...]MapType{
	construct.Enter:  partTypes &^ Delete,
	construct.Exit:   partTypes,
	construct.Update: ToFrom | Present,
	construct.Region: partTypes&^Delete | Private,
}

// prepare reads the data's pointers and runs its mappers. The caller must reset c afterwards.
func (c *call) prepare(d *Device, op *opHeader, maps []Map) (err error) {
	defer queue.Recover(&err)
	c.device, c.args = d, append(c.args[:0], maps...)
	c.walk.Reset(d.runtime.types)
	c.Reset(op.kind, d.actor, c, d.runtime.unified)
	if op.kind == construct.Region {
		if err := c.chooseKernel(op.kernel, &op.shape); err != nil {
			return err
		}
	}
	for i := range c.args {
		if err := c.follow(&c.args[i], op.kind); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
	}
	c.addItems(op.kind)
	c.observe(op.at)
	return nil
}

// prepareExit turns a Data region's entry into its exit.
func (c *call) prepareExit(copyBack bool, at *abi.Location) {
	c.Reset(construct.Exit, c.device.actor, c, c.device.runtime.unified)
	c.addItems(construct.Exit)
	if c.Ignore(mapping.Present); !copyBack {
		c.Ignore(mapping.From)
	}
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
	case c.device.actor.Info().Kind != "host":
		return fmt.Errorf("kernel %s is a Go function, which needs a host device", kernel.name)
	case s.teams[1] > 1 || s.teams[2] > 1:
		return fmt.Errorf("kernel %s is a Go function, whose teams have one dimension", kernel.name)
	}
	c.launch.kernel, c.launch.args, c.launch.execute = kernel, c.args, c.device.runtime.execute
	c.Kernel = &c.launch
	return nil
}

func (m *Map) check(kind construct.Kind) error {
	switch {
	case m.form == formNone:
		return errors.New("the Map is empty")
	case m.typ&^allowedTypes[kind] != 0:
		return fmt.Errorf("this operation does not take the map type %v", m.typ&^allowedTypes[kind])
	case m.typ&Private != 0 && m.typ&^(Private|To) != 0:
		return errors.New("only To goes with Private")
	case kind == construct.Update && m.typ&ToFrom == ToFrom:
		return errors.New("an update goes To or From, not both")
	case m.form == formStrided && kind != construct.Update:
		return errors.New("only Update takes Strided")
	case m.form >= formWord && kind != construct.Region:
		return errors.New("only Target takes a Value or a Buffer")
	}
	return nil
}

// follow checks a map and walks what it reaches, unless it is a single run of bytes.
func (c *call) follow(m *Map, kind construct.Kind) error {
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

func (c *call) followFields(m *Map, kind construct.Kind) error {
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

// addItems gives the construct what was followed, and then each argument in order.
func (c *call) addItems(kind construct.Kind) {
	c.walk.AddTo(&c.Construct)
	var param mapping.Type
	if kind == construct.Region {
		param = mapping.TargetParam
	}
	for i := range c.args {
		m, info := &c.args[i], c.infos[i]
		t := mapping.Type(m.typ) | param
		switch {
		case m.form == formWord:
			c.addWord(m.count)
		case m.form == formBuffer:
			c.addWord(uint64(m.details.block.address) + m.details.offset)
		case m.pointer == nil:
			c.addWord(0)
		case m.count == 0 || info.Size() == 0:
			c.addWord(uint64(deep.Nothing()))
		case m.form == formValue:
			c.walk.AddFlat(&c.Construct, m.pointer, 1, info, t|mapping.Private|mapping.To, m.name)
		case m.typ&Private != 0 || info.Flat() && m.form <= formPointer:
			c.walk.AddFlat(&c.Construct, m.pointer, int(m.count), info, t, m.name)
		case kind == construct.Region:
			c.walk.AddFlat(&c.Construct, m.pointer, int(m.count), info, param|construct.Peek, m.name)
		}
	}
}

func (c *call) addWord(word uint64) {
	c.Add(&construct.Item{Base: mapping.HostAddr(word), Type: mapping.Literal | mapping.TargetParam})
}

// Origin implements construct.Source.
func (c *call) Origin(label uintptr, r mapping.Range) *mapping.Origin { return c.walk.Origin(label, r) }

// Warn implements construct.Source.
func (c *call) Warn(err *construct.Error) {
	c.device.runtime.logger.Warn("ferry: a map check failed on unified memory", "device", c.device.number, "error", err)
}
