package engine

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/construct"
	"github.com/ferry/ferry/internal/engine/coherence"
	"github.com/ferry/ferry/internal/engine/deep"
	"github.com/ferry/ferry/internal/engine/depend"
	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

// A Handle is registered data.
type Handle struct {
	runtime *Runtime
	root    Map // a Slice or a Pointer
	details Details
	datum   *coherence.Datum
	number  devices.Addr
	entries []*mapping.Entry // in the registry

	_         [64]byte // submitters write what follows, and running tasks read the above
	order     depend.Subject
	acquirers atomic.Int32
}

// A registry knows which host memory is registered. Two handles of the same bytes would overwrite each other's results.
type registry struct {
	ranges  mapping.Table // whose device addresses are the handles' numbers
	handles probe.Registry[devices.Addr, *Handle]
	last    atomic.Uint64
}

func (r *registry) isEmpty() bool { return r.last.Load() == 0 }

func (r *registry) owner(span mapping.Range) (h *Handle) {
	if e := r.ranges.Find(span); e != nil {
		h, _ = r.handles.Load(e.Translate(e.Range().Begin))
	}
	return h
}

// Register returns the handle of what a Slice or a Pointer reaches.
func (rt *Runtime) Register(root Map) (*Handle, error) {
	h := &Handle{runtime: rt, root: root, number: devices.Addr(rt.registry.last.Add(1))}
	h.details.Handle = h
	var shape coherence.Shape
	if !rt.backlog.add(true) {
		shape.Err = actors.ErrClosed
	} else {
		defer rt.backlog.remove()
		shape = h.survey()
	}
	if shape.Err != nil {
		return nil, fmt.Errorf("ferry: register %s: %w", h.nameIn(&root), shape.Err)
	}
	h.datum = coherence.NewDatum(shape, rt.memories)
	rt.registry.handles.Store(h.number, h)
	return h, nil
}

// survey finds what the handle reaches now, and enters that in the registry.
func (h *Handle) survey() (shape coherence.Shape) {
	root, begin := &h.root, mapping.HostAddr(h.root.Pointer)
	info := h.runtime.types.Of(root.element())
	var written []mapping.Range
	switch size := root.Count * info.Size(); {
	case root.Form == FormPointer && root.Pointer == nil:
		shape.Err = errors.New("the pointer is nil")
	case size == 0:
	case info.Flat():
		shape.Bytes, written = unsafe.Slice((*byte)(root.Pointer), size), []mapping.Range{{Begin: begin, End: begin + mapping.HostAddr(size)}}
	default:
		if shape.Packing, shape.Err = h.pack(); shape.Err == nil {
			shape.Root, _ = shape.Packing.Offset(begin)
			written = shape.Packing.Written()
		}
	}
	for _, r := range written {
		e, isNew := h.runtime.registry.ranges.Insert(&mapping.Spec{Range: r, Base: r.Begin, Storage: mapping.Associated, Device: h.number})
		if !isNew {
			h.leaveRegistry()
			return coherence.Shape{Err: fmt.Errorf("%v %w: %v is registered already", r, construct.ErrExtension, e.Range())}
		}
		h.entries = append(h.entries, e)
	}
	return shape
}

// pack runs the program's mappers, which may panic.
func (h *Handle) pack() (_ *deep.Packing, err error) {
	defer queue.Recover(&err)
	var walk deep.Walk
	walk.Reset(h.runtime.types)
	if err := walk.Follow(h.root.ref()); err != nil {
		return nil, err
	}
	return walk.Pack(), nil
}

func (h *Handle) leaveRegistry() {
	for _, e := range h.entries {
		e.Evict()
		h.runtime.registry.ranges.Remove(e)
	}
	h.entries = nil
}

// As returns the Map by which a task names the handle, which may be nil. To reads it, and From writes it.
func (h *Handle) As(access mapping.Type) Map {
	if h == nil {
		return Map{Type: access, Form: FormHandle, Details: new(Details)}
	}
	return Map{Pointer: h.root.Pointer, Count: h.root.Count, Seen: h.root.Seen, Type: access, Form: FormHandle, Details: &h.details}
}

// Validity returns the places that have the newest value.
func (h *Handle) Validity() (onHost bool, devices []int) { return h.datum.Validity() }

func (h *Handle) nameIn(m *Map) string { return cmp.Or(m.Name, h.root.Seen.String()) }

// isInPlace reports whether kernels work on the host's own bytes. The caller's task must be ready.
func (h *Handle) isInPlace() bool {
	return h.runtime.options.UnifiedMemory || h.datum.Shape.Size() == 0
}

func (h *Handle) address(claim *coherence.Claim) uint64 {
	switch {
	case !h.isInPlace():
		return uint64(claim.Address(h.datum))
	case h.root.Pointer != nil && h.datum.Shape.Size() == 0:
		return uint64(deep.Nothing())
	}
	return uint64(uintptr(h.root.Pointer))
}
