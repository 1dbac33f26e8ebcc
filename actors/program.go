package actors

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/symbols"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// A Program is a compiled image with the host's names for what it defines.
type Program struct {
	Image   []byte
	Symbols []Symbol

	// unloaded stops a load that was asked for before an unload from running
	// after it, when the image's memory may be gone.
	unloaded atomic.Bool
}

// A Symbol ties something in an image to its counterpart on the host.
type Symbol struct {
	Kind SymbolKind
	Name string
	Host mapping.Range // a kernel has only Begin, which identifies it
}

// SymbolKind says what loading does with a Symbol.
type SymbolKind uint8

// The kinds of symbol.
const (
	KernelSymbol   SymbolKind = iota
	VariableSymbol            // declare target: mapped for as long as the image is loaded
	PointerSymbol             // a variable that also gets the host's value, under unified shared memory
	FunctionSymbol            // a variable that holds the device address of the host function
)

// An instance is a program on one device.
type instance struct {
	program *Program
	image   devices.Image
	err     error
	kernels []mapping.HostAddr // what this instance has published
	names   []string
	entries []*mapping.Entry
}

func (a *deviceActor) find(p *Program) int {
	return slices.IndexFunc(a.loaded, func(in *instance) bool { return in.program == p })
}

func (a *deviceActor) load(p *Program) error {
	if i := a.find(p); i >= 0 {
		return a.loaded[i].err
	}
	if p.unloaded.Load() {
		return nil
	}
	in := &instance{program: p}
	a.loaded = append(a.loaded, in)
	return a.settle(in, func() error { return a.instantiate(in) })
}

// settle keeps the failure of work on an instance, which then has nothing published.
func (a *deviceActor) settle(in *instance, work func() error) error {
	if err := guarded(work); err != nil {
		a.withdraw(in)
		in.err = fmt.Errorf("load an image on %s: %w", a.device.info.Name, err)
	}
	return in.err
}

func (a *deviceActor) lookUp(what lookup) error {
	if err := a.load(what.program); err != nil {
		return err
	}
	i := a.find(what.program)
	if i < 0 {
		return fmt.Errorf("the image that defines %s was unloaded", what.name)
	}
	kernel, err := a.loaded[i].image.Kernel(what.name)
	if err == nil {
		a.device.named.Store(what, kernel)
		a.loaded[i].names = append(a.loaded[i].names, what.name)
	}
	return err
}

// guarded turns a driver's panic into an error.
func guarded(work func() error) (err error) {
	defer queue.Recover(&err)
	return work()
}

func (a *deviceActor) instantiate(in *instance) (err error) {
	if in.image, err = a.device.driver.Load(in.program.Image); err != nil {
		return err
	}
	return a.publish(in)
}

// publish enters the instance's symbols, but for those that are there already:
// an inline function or variable appears once for each file that uses it.
func (a *deviceActor) publish(in *instance) error {
	for _, symbol := range in.program.Symbols {
		if symbol.Kind != KernelSymbol {
			if err := a.publishVariable(in, symbol); err != nil {
				return fmt.Errorf("variable %s: %w", symbol.Name, err)
			}
			continue
		}
		// A kernel that cannot be had is an error only if it is launched. Lookup then gives the reason.
		if kernel, err := in.image.Kernel(symbol.Name); err == nil {
			if _, taken := a.device.kernels.LoadOrStore(symbol.Host.Begin, kernel); !taken {
				in.kernels = append(in.kernels, symbol.Host.Begin)
			}
		}
	}
	return nil
}

func (a *deviceActor) publishVariable(in *instance, symbol Symbol) error {
	table := &a.device.table
	e := table.At(symbol.Host.Begin)
	isMapped := e != nil && e.Storage() == mapping.Declared
	if isMapped && symbol.Kind != PointerSymbol { // each image's own pointer needs the value
		return nil
	}
	address, err := in.image.Variable(symbol.Name)
	if err != nil {
		return err
	}
	switch symbol.Kind {
	case PointerSymbol:
		err = a.run(func(lane *queue.Lane) { lane.Store(address, *raw.Pointer[uint64](symbol.Host.Begin)) })
	case FunctionSymbol:
		word := make([]byte, shadow.WordSize)
		err = a.run(func(lane *queue.Lane) { lane.Download(word, address, shadow.Mask{}) })
		address = devices.Addr(binary.NativeEndian.Uint64(word))
		// Small functions lie closer together than a pointer is wide.
		symbol.Host.End = symbol.Host.Begin + 1
	}
	if err != nil || isMapped {
		return err
	}
	e, inserted := table.Insert(&mapping.Spec{
		Range: symbol.Host, Base: symbol.Host.Begin, Storage: mapping.Declared,
		Device: address, Origin: &mapping.Origin{Name: symbols.Variable(symbol.Name)},
	})
	if !inserted {
		return fmt.Errorf("its storage %v overlaps the mapping of %v", symbol.Host, e.Range())
	}
	in.entries = append(in.entries, e)
	return nil
}

func (a *deviceActor) run(issue func(*queue.Lane)) (err error) {
	if a.stream == nil {
		if a.stream, err = a.device.newStream(); err != nil {
			return err
		}
	}
	return a.stream.Run(queue.Issue(issue))
}

func (a *deviceActor) withdraw(in *instance) {
	for _, id := range in.kernels {
		a.device.kernels.Delete(id)
	}
	for _, name := range in.names {
		a.device.named.Delete(lookup{in.program, name})
	}
	for _, e := range in.entries {
		e.Fail(fmt.Errorf("the image that defines %s was unloaded", e.Origin().Name))
		a.device.Retire(e, nil)
	}
	in.kernels, in.names, in.entries = nil, nil, nil
}

func (a *deviceActor) unload(p *Program) error {
	i := a.find(p)
	if i < 0 {
		return nil
	}
	in := a.loaded[i]
	a.loaded = slices.Delete(a.loaded, i, i+1)
	a.withdraw(in)
	var errs []error
	if in.image != nil {
		if err := guarded(in.image.Unload); err != nil {
			errs = append(errs, fmt.Errorf("unload an image from %s: %w", a.device.info.Name, err))
		}
	}
	// Another image may define what this one published first.
	for _, other := range a.loaded {
		if other.err == nil && a.open {
			errs = append(errs, a.settle(other, func() error { return a.publish(other) }))
		}
	}
	return errors.Join(errs...)
}
