package engine

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/ferry/ferry/internal/engine/deep"
	"github.com/ferry/ferry/mapping"
)

// A Map names data for an operation.
type Map struct {
	Pointer unsafe.Pointer
	Count   uint64       // of elements; for a FormWord, its bits
	Seen    reflect.Type // what a kernel gets: []T, *T or T
	Name    string
	Type    mapping.Type
	Form    Form
	Details *Details
}

// A Form says which constructor made a Map.
type Form uint8

// The forms.
const (
	FormNone Form = iota
	FormSlice
	FormPointer
	FormFields
	FormStrided
	FormWord  // a Value that travels as the argument itself
	FormValue // a Value that travels as private storage
	FormBuffer
	FormHandle // its Type says whether it is read or written, as To and From
)

// Details holds what the rarer forms need.
type Details struct {
	Parts         []Map
	Width, Stride int
	View          View
	Handle        *Handle
}

// Value returns the Map that passes v to a kernel.
func Value[T any](v T) Map {
	m := Map{Seen: reflect.TypeFor[T](), Form: FormWord}
	if size := unsafe.Sizeof(v); size <= unsafe.Sizeof(m.Count) {
		copy(bytesOf(&m.Count), bytesOf(&v))
		return m
	}
	kept := new(T)
	*kept = v
	m.Pointer, m.Count, m.Form = unsafe.Pointer(kept), 1, FormValue
	return m
}

func bytesOf[T any](p *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p)) }

// element returns the type of the values that m counts.
func (m *Map) element() reflect.Type {
	if m.Form == FormWord || m.Form == FormValue {
		return m.Seen
	}
	return m.Seen.Elem()
}

func (m *Map) ref() deep.Ref {
	return deep.Ref{Pointer: m.Pointer, Count: int(m.Count), Elem: m.element(), Type: m.Type, Name: m.Name}
}

const (
	toFrom    = mapping.To | mapping.From
	partTypes = toFrom | mapping.Delete | mapping.Always | mapping.Present | mapping.Close | mapping.OmpxHold
)

// RefsOf checks the parts that were chosen of a value.
func RefsOf(parts []Map) ([]deep.Ref, error) {
	refs := make([]deep.Ref, len(parts))
	for i := range parts {
		if part := &parts[i]; part.Form != FormSlice && part.Form != FormPointer || part.Type&^partTypes != 0 {
			return nil, fmt.Errorf("part %d must be a Slice or a Pointer, and not Private", i)
		}
		refs[i] = parts[i].ref()
	}
	return refs, nil
}

var allowedTypes = [...]mapping.Type{
	mapping.EnterData: partTypes &^ mapping.Delete,
	mapping.ExitData:  partTypes,
	mapping.Update:    toFrom | mapping.Present,
	mapping.Region:    partTypes&^mapping.Delete | mapping.Private,
}

func (m *Map) check(kind mapping.Directive) error {
	switch {
	case m.Form == FormNone:
		return errors.New("the Map is empty")
	case m.Type&^allowedTypes[kind] != 0:
		return fmt.Errorf("this operation does not take the map type %v", TypeName(m.Type&^allowedTypes[kind]))
	case m.Type.Has(mapping.Private) && m.Type&^(mapping.Private|mapping.To) != 0:
		return errors.New("only To goes with Private")
	case kind == mapping.Update && m.Type&toFrom == toFrom:
		return errors.New("an update goes To or From, not both")
	case m.Form == FormStrided && kind != mapping.Update:
		return errors.New("only Update takes Strided")
	case m.Form >= FormWord && kind != mapping.Region:
		return errors.New("only Target takes a Value, a Buffer or a Handle")
	}
	return nil
}

// TypeName returns the names that the Go API has for t's parts, joined by |.
func TypeName(t mapping.Type) string {
	var names []string
	for _, part := range []struct {
		bits mapping.Type
		name string
	}{{toFrom, "ToFrom"}, {mapping.To, "To"}, {mapping.From, "From"}, {mapping.Delete, "Delete"}, {mapping.Always, "Always"},
		{mapping.Present, "Present"}, {mapping.Close, "Close"}, {mapping.OmpxHold, "Hold"}, {mapping.Private, "Private"}} {
		if t&part.bits == part.bits {
			names, t = append(names, part.name), t&^part.bits
		}
	}
	if t != 0 {
		names = append(names, fmt.Sprintf("%#x", uint32(t)))
	}
	return cmp.Or(strings.Join(names, "|"), "Alloc")
}
