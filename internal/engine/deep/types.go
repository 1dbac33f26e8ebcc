// Package deep turns typed Go values into a construct's items. It follows
// pointers, slices and strings, and tells the runtime where a type holds them.
package deep

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/ferry/ferry/internal/trace/probe"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/shadow"
)

// ErrUnmappable is wrapped by the error for a value that no device can hold.
var ErrUnmappable = errors.New("cannot be mapped")

// A Mapper chooses what moves of the value that its argument points to.
type Mapper func(value unsafe.Pointer) ([]Ref, error)

// Types describes Go types, once each.
type Types struct {
	mappers map[reflect.Type]Mapper
	known   probe.Registry[reflect.Type, *Info]
}

// NewTypes returns a registry that applies the given mappers.
func NewTypes(mappers map[reflect.Type]Mapper) *Types {
	return &Types{mappers, probe.NewRegistry[reflect.Type, *Info]("types")}
}

// Info is what deep copies need to know of one type.
type Info struct {
	name   string
	size   uintptr
	layout *shadow.Layout // nil if the type holds no pointer
	mapper Mapper
	shared sharing

	fields []field // what a default copy must look at, in order
	// inner is every pointer and slice in the type, whatever the mappers say.
	inner       []field
	nestsMapper bool // some field has a mapper of its own
}

type field struct {
	offset uintptr
	typ    reflect.Type
	path   string // set for a field that cannot be mapped
	mapped bool   // its type has a mapper
	opaque bool   // it is a pointer that keeps the host's value
}

// Plain reports whether values of the type are bytes and nothing else.
func (info *Info) Plain() bool { return info.layout == nil }

// Size returns the size of one value.
func (info *Info) Size() uint64 { return uint64(info.size) }

// Flat reports whether a value is mapped as one run of bytes, with nothing to follow.
func (info *Info) Flat() bool { return info.mapper == nil && len(info.fields) == 0 }

// Origin describes Flat values, but for their Memory. name may be empty.
func (info *Info) Origin(name string) mapping.Origin {
	if name == "" {
		name = info.name
	}
	return mapping.Origin{Name: name, Layout: info.layout}
}

// Of describes t.
func (types *Types) Of(t reflect.Type) *Info {
	if info, known := types.known.Load(t); known {
		return info
	}
	info := &Info{name: t.String(), size: t.Size(), mapper: types.mappers[t], shared: sharingOf(t)}
	var words []uint64
	types.scan(t, 0, t.String(), false, func(f field, hidden bool) {
		if !f.mapped {
			for word := uintptr(0); word < f.typ.Size(); word += shadow.WordSize {
				words = append(words, uint64(f.offset+word))
			}
			info.inner = append(info.inner, f)
		}
		if !hidden {
			info.fields = append(info.fields, f)
			info.nestsMapper = info.nestsMapper || f.mapped
		}
	})
	if words != nil {
		info.layout = &shadow.Layout{Stride: uint64(t.Size()), Words: words}
	}
	info, _ = types.known.LoadOrStore(t, info)
	return info
}

// scan reports the parts of t that hold pointers or have mappers. A part is
// hidden if it lies within one that has a mapper.
func (types *Types) scan(t reflect.Type, offset uintptr, path string, hidden bool, report func(field, bool)) {
	part := func(t reflect.Type, offset uintptr, path string) {
		mapped := types.mappers[t] != nil
		if mapped {
			report(field{offset: offset, typ: t, mapped: true}, hidden)
		}
		types.scan(t, offset, path, hidden || mapped, report)
	}
	switch t.Kind() {
	case reflect.Pointer:
		report(field{offset: offset, typ: t, opaque: sharingOf(t.Elem()) == opaque}, hidden)
	case reflect.Slice, reflect.String:
		report(field{offset: offset, typ: t}, hidden)
	case reflect.Map, reflect.Chan, reflect.Func, reflect.Interface, reflect.UnsafePointer:
		report(field{offset: offset, typ: t, path: path}, hidden)
	case reflect.Struct:
		for f := range t.Fields() {
			if isHandle(f) {
				report(field{offset: offset + f.Offset, typ: f.Type, opaque: true}, hidden)
			} else {
				part(f.Type, offset+f.Offset, path+"."+f.Name)
			}
		}
	case reflect.Array:
		if element := types.Of(t.Elem()); !element.Flat() {
			path += "[i]"
			for i := range uintptr(t.Len()) {
				part(t.Elem(), offset+i*element.size, path)
			}
		}
	}
}

func (f *field) unmappable() error {
	kind := f.typ.Kind().String()
	return fmt.Errorf("%s %w: its kind is %s; leave it out with a Mapper or with Fields", f.path, ErrUnmappable, kind)
}
