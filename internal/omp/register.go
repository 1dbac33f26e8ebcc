package omp

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/internal/abi"
	"github.com/ferry/ferry/internal/abi/clang"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/internal/platform"
	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/mapping"
)

// A file is an executable or a shared library with device code.
type file struct {
	descriptor uintptr
	extent     mapping.Range
	release    *clang.Release // nil if its images do not tell
}

// Register takes the images of an executable or a shared library.
func (r *Runtime) Register(descriptor uintptr, hasCUDALanguage bool, policy Policy) Status {
	r.policy.Store(int32(policy))
	if policy == Disabled {
		return OK
	}
	binary, err := abi.ReadDescriptor(descriptor, func(address uintptr) uintptr { return r.shim.FileAt(address).Segment })
	if err != nil {
		return r.fatalf("cannot register the program's device code: %v", err)
	}
	for _, clauses := range binary.Requires {
		if status := r.Require(clauses); status != OK {
			return status
		}
	}
	inMemory := r.shim.FileAt(descriptor)
	added := file{descriptor, inMemory.Extent, binary.Release}
	r.editFiles(func(files []file) []file { return append(files, added) })
	symbols := symbolsOf(binary.Entries, r.unified.Load())
	// A file lists no pointer to an extern variable that only its device functions use.
	pointers := slices.DeleteFunc(slices.Clone(symbols), func(s actors.Symbol) bool { return !strings.HasSuffix(s.Name, pointerSuffix) })
	program, _ := os.Readlink("/proc/thread-self/exe") // the process's own link ends with its main thread
	described := &platform.File{
		Descriptor: binary, Path: cmp.Or(inMemory.Path, program), Program: program, HasCUDALanguage: hasCUDALanguage,
		IsPermanent: inMemory.Path == "" && inMemory.Extent.Size() > 0,
	}
	for _, refusal := range r.devices.Register(&offload.Binary{File: described, ID: descriptor, Symbols: symbols, Indirect: indirectOf(binary.Entries), Lent: pointers}) {
		r.warnOfRefusal(refusal)
	}
	return OK
}

func (r *Runtime) editFiles(change func([]file) []file) {
	r.mu.Lock("registration")
	defer r.mu.Unlock()
	r.files.Store(new(change(slices.Clone(*r.files.Load()))))
}

// fileAt returns the file with device code that holds an address, or nil.
func (r *Runtime) fileAt(address uintptr) *file {
	files := *r.files.Load()
	for i := range files {
		if at := mapping.HostAddr(address); files[i].extent.Begin <= at && at < files[i].extent.End {
			return &files[i]
		}
	}
	return nil
}

// releaseAt returns the compiler that linked the code at an address, or nil.
func (r *Runtime) releaseAt(code uintptr) *clang.Release {
	if f := r.fileAt(code); f != nil {
		return f.release
	}
	return nil
}

// Require records the requires directives of one source file. It is also
// __tgt_register_requires, by which clang 18 and before pass them.
func (r *Runtime) Require(clauses abi.Requires) Status {
	r.mu.Lock("registration")
	defer r.mu.Unlock()
	if r.requires == nil {
		r.requires = &clauses
		r.unified.Store(clauses&abi.UnifiedSharedMemory != 0)
	}
	var name string
	switch differing := clauses ^ *r.requires; {
	case differing&abi.UnifiedSharedMemory != 0:
		name = "unified_shared_memory"
	case differing&abi.ReverseOffload != 0:
		name = "reverse_offload"
	default:
		return OK
	}
	r.printf("omptarget fatal error 2: '#pragma omp requires %s' not used consistently! Every file with device code must have it, or none\n", name)
	return Fatal
}

// pointerSuffix ends the name of the pointer through which device code reaches a link
// variable, or any declare target variable under unified shared memory.
const pointerSuffix = "_decl_tgt_ref_ptr"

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
		case unified && strings.HasSuffix(e.Name, pointerSuffix):
			kind = actors.PointerSymbol
		}
		symbols = append(symbols, actors.Symbol{Kind: kind, Name: e.Name, Host: rangeOf(uint64(e.Address), e.Size)})
	}
	return symbols
}

func indirectOf(entries []abi.Entry) (all []platform.Indirect) {
	for _, e := range entries {
		if e.Kind == abi.Function || e.Kind == abi.VirtualTable {
			all = append(all, platform.Indirect{Host: e.Address, Words: e.Size / 8, Variable: e.Name})
		}
	}
	return all
}

// warnOfRefusal tells once of an image that has no runtime. If offloading is mandatory and there is no device, the first directive does.
func (r *Runtime) warnOfRefusal(refusal error) {
	outcome := "so no device has it"
	if r.DeviceCount() == 0 && Policy(r.policy.Load()) == Mandatory {
		return
	} else if r.DeviceCount() == 0 {
		outcome = "so its regions run on the host"
	}
	if _, warned := r.warned.LoadOrStore(refusal.Error(), struct{}{}); !warned {
		r.warn(fmt.Errorf("%w, %s", refusal, outcome))
	}
}

// WatchesExit reports whether Unregister has anything to do when the process exits.
func (r *Runtime) WatchesExit() bool { return r.devices.UnloadsAtExit() || r.IsObserved() }

// Unregister takes back what Register took, when a library is closed or the process exits.
func (r *Runtime) Unregister(descriptor uintptr, exiting bool) {
	r.editFiles(func(files []file) []file {
		return slices.DeleteFunc(files, func(f file) bool { return f.descriptor == descriptor })
	})
	wasLast := r.devices.Unregister(descriptor, exiting)
	r.origins.Clear() // the next library may put other names at these addresses
	r.columns.Clear()
	r.locations.Clear()
	event.NoteClosing()
	if r.closings.Add(1); wasLast {
		r.recorder.Write(exiting)
	}
}
