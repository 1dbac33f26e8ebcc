package omp

import (
	"errors"
	"slices"
	"strings"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/nvptx"
	"github.com/ferry/ferry/mapping"
)

// A registration is an executable or a shared library with device code.
type registration struct {
	descriptor uintptr
	extent     mapping.Range
	release    *clang.Release // nil if its images do not tell
	indirect   []nvptx.Indirect
	placements []placement
}

// A placement is a binary's program for one device.
type placement struct {
	device  *device
	program *actors.Program
}

// Register takes the images of an executable or a shared library.
func (r *Runtime) Register(descriptor uintptr, policy Policy) Status {
	r.policy.Store(int32(policy))
	if policy == Disabled {
		return OK
	}
	binary, err := abi.ReadDescriptor(descriptor, func(address uintptr) uintptr {
		_, segment := r.shim.FileAt(address)
		return segment
	})
	if err != nil {
		return r.fatalf("cannot register the program's device code: %v", err)
	}
	registered := &registration{descriptor: descriptor, release: binary.Release, indirect: indirectOf(binary.Entries)}
	registered.extent, _ = r.shim.FileAt(descriptor)
	if err = r.place(registered, binary); err != nil {
		return r.fatalf("%v", err)
	}
	r.announce(true)
	// This thread may hold the dynamic loader's lock, which loading on a host device takes. If
	// another thread loaded the image later, each could wait for the other. A failure shows at the launch.
	for _, p := range registered.placements {
		if p.device.isHost() && p.device.used.Load() {
			_ = p.device.Load(p.program)
		}
	}
	return OK
}

func (r *Runtime) place(registered *registration, binary *abi.Descriptor) error {
	r.registry.Lock("registration")
	defer r.registry.Unlock()
	for _, clauses := range binary.Requires {
		if err := r.require(clauses); err != nil {
			return err
		}
	}

	symbols := symbolsOf(binary.Entries, r.unified.Load())
	for _, c := range r.choose(binary.Images) {
		registered.placements = append(registered.placements, placement{c.device, &actors.Program{Image: c.image, Symbols: symbols}})
	}
	// Whoever finds a program on its device's list goes on to look for its binary.
	r.binaries.Store(new(append(slices.Clone(*r.binaries.Load()), registered)))
	for _, p := range registered.placements {
		p.device.programs.Store(new(append(slices.Clone(*p.device.programs.Load()), p.program)))
	}
	return nil
}

// releaseAt returns the compiler that linked the code at an address, or nil.
func (r *Runtime) releaseAt(code uintptr) *clang.Release {
	for _, b := range *r.binaries.Load() {
		if at := mapping.HostAddr(code); b.extent.Begin <= at && at < b.extent.End {
			return b.release
		}
	}
	return nil
}

// require records a requires directive. The registry must be locked.
func (r *Runtime) require(clauses abi.Requires) error {
	unified := clauses&abi.UnifiedSharedMemory != 0
	if r.statesRequires && unified != r.unified.Load() {
		return errors.New("'#pragma omp requires unified_shared_memory' not used consistently: " +
			"every file with device code must have it, or none")
	}
	r.statesRequires = true
	r.unified.Store(unified)
	return nil
}

// Require is __tgt_register_requires, by which clang 18 and before pass the clauses.
func (r *Runtime) Require(clauses abi.Requires) Status {
	r.registry.Lock("registration")
	defer r.registry.Unlock()
	if err := r.require(clauses); err != nil {
		return r.fatalf("%v", err)
	}
	return OK
}

func symbolsOf(entries []abi.Entry, unified bool) []actors.Symbol {
	symbols := make([]actors.Symbol, 0, len(entries))
	for _, e := range entries {
		kind := actors.VariableSymbol
		switch {
		case e.Kind == abi.VirtualTable:
			continue // kernels translate the host's address of it themselves
		case e.Kind == abi.Kernel:
			kind = actors.KernelSymbol
		case e.Kind == abi.Function:
			kind = actors.FunctionSymbol
		case unified && strings.HasSuffix(e.Name, "_decl_tgt_ref_ptr"):
			kind = actors.PointerSymbol
		}
		symbols = append(symbols, actors.Symbol{Kind: kind, Name: e.Name, Host: rangeOf(uint64(e.Address), e.Size)})
	}
	return symbols
}

func indirectOf(entries []abi.Entry) (all []nvptx.Indirect) {
	for _, e := range entries {
		if e.Kind == abi.Function || e.Kind == abi.VirtualTable {
			all = append(all, nvptx.Indirect{Host: e.Address, Words: e.Size / 8, Variable: e.Name})
		}
	}
	return all
}

// outlivesExit reports whether the end of the process does all that unloading would.
func (p placement) outlivesExit() bool {
	return p.device.isHost() || !nvptx.HasDestructors(p.program.Image)
}

// WatchesExit reports whether Unregister has anything to do when the process exits.
func (r *Runtime) WatchesExit() bool {
	for _, b := range *r.binaries.Load() {
		if slices.ContainsFunc(b.placements, func(p placement) bool { return !p.outlivesExit() }) {
			return true
		}
	}
	return r.IsObserved()
}

// Unregister unloads the images of a library that is being closed. At the process's
// exit other threads may be running them, so it unloads only those that it must.
func (r *Runtime) Unregister(descriptor uintptr, exiting bool) {
	r.registry.Lock("registration")
	var placements []placement
	others := slices.DeleteFunc(slices.Clone(*r.binaries.Load()), func(b *registration) bool {
		if b.descriptor == descriptor {
			placements = append(placements, b.placements...)
		}
		return b.descriptor == descriptor
	})
	r.binaries.Store(&others)
	if exiting {
		placements = slices.DeleteFunc(placements, placement.outlivesExit)
	}
	for _, p := range placements {
		programs := slices.DeleteFunc(slices.Clone(*p.device.programs.Load()), func(q *actors.Program) bool { return q == p.program })
		p.device.programs.Store(&programs)
	}
	r.registry.Unlock()

	for _, p := range placements {
		if !p.device.used.Load() {
			continue
		}
		if err := p.device.Unload(p.program); err != nil {
			r.printf("omptarget warning: %v\n", err)
		}
	}
	r.origins.Clear() // the next library may put other names at these addresses
	r.closings.Add(1)
	if len(others) == 0 {
		r.announce(false)
		r.writeReports(exiting)
	}
}
