package omp

import (
	"errors"
	"slices"
	"strings"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/nvptx"
	"github.com/ferry/ferry/mapping"
)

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
	binary, err := abi.ReadDescriptor(descriptor)
	if err != nil {
		return r.fatalf("cannot register the program's device code: %v", err)
	}
	placements, err := r.place(descriptor, binary)
	if err != nil {
		return r.fatalf("%v", err)
	}
	r.announce(true)
	// This thread may hold the dynamic loader's lock. If another thread loaded the
	// image later, each could wait for the other. A failure shows at the launch.
	for _, p := range placements {
		if p.device.used.Load() {
			_ = p.device.Load(p.program)
		}
	}
	return OK
}

func (r *Runtime) place(descriptor uintptr, binary *abi.Descriptor) ([]placement, error) {
	r.registry.Lock("registration")
	defer r.registry.Unlock()
	if binary.StatesRequires {
		if err := r.require(binary.Requires); err != nil {
			return nil, err
		}
	}

	var placements []placement
	symbols := symbolsOf(binary.Entries, r.unified.Load())
	for _, c := range r.choose(binary.Images) {
		p := placement{c.device, &actors.Program{Image: c.image, Symbols: symbols}}
		placements = append(placements, p)
		p.device.programs.Store(new(append(slices.Clone(*p.device.programs.Load()), p.program)))
	}
	r.binaries[descriptor] = placements
	return placements, nil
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
	symbols := make([]actors.Symbol, len(entries))
	for i, e := range entries {
		kind := actors.VariableSymbol
		switch {
		case e.Size == 0:
			kind = actors.KernelSymbol
		case e.Indirect:
			kind = actors.FunctionSymbol
		case unified && strings.HasSuffix(e.Name, "_decl_tgt_ref_ptr"):
			kind = actors.PointerSymbol
		}
		begin := mapping.HostAddr(e.Address)
		symbols[i] = actors.Symbol{Kind: kind, Name: e.Name, Host: mapping.Range{Begin: begin, End: begin + mapping.HostAddr(e.Size)}}
	}
	return symbols
}

// outlivesExit reports whether the end of the process does all that unloading would.
func (p placement) outlivesExit() bool {
	return p.device.isHost() || !nvptx.HasDestructors(p.program.Image)
}

// WatchesExit reports whether Unregister has anything to do when the process exits.
func (r *Runtime) WatchesExit() bool {
	r.registry.Lock("registration")
	defer r.registry.Unlock()
	for _, placements := range r.binaries {
		if slices.ContainsFunc(placements, func(p placement) bool { return !p.outlivesExit() }) {
			return true
		}
	}
	return r.IsObserved()
}

// Unregister unloads the images of a library that is being closed. At the process's
// exit other threads may be running them, so it unloads only those that it must.
func (r *Runtime) Unregister(descriptor uintptr, exiting bool) {
	r.registry.Lock("registration")
	placements := r.binaries[descriptor]
	delete(r.binaries, descriptor)
	last := len(r.binaries) == 0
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
	if last {
		r.announce(false)
		r.writeReports(exiting)
	}
}
