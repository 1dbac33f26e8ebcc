package ferry

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/ferry/ferry/internal/engine/deep"
	"github.com/ferry/ferry/mapping"
)

// A MapType says which way data moves. Modifiers are added with |.
type MapType uint32

// The map types and modifiers, as in OpenMP.
const (
	// Alloc takes a reference and moves nothing. New storage has unspecified contents.
	Alloc MapType = 0
	// Release gives a reference up and moves nothing.
	Release MapType = 0
	// To copies to the device when the data is first mapped.
	To = MapType(mapping.To)
	// From copies to the host when the last reference is released.
	From = MapType(mapping.From)
	// ToFrom is To and From.
	ToFrom = To | From
	// Delete, on Exit, gives up all the references but those of Hold.
	Delete = MapType(mapping.Delete)

	// Always copies whatever the count of references.
	Always = MapType(mapping.Always)
	// Present fails the operation unless the data is mapped already.
	Present = MapType(mapping.Present)
	// Close asks for a copy on the device even with unified memory.
	Close = MapType(mapping.Close)
	// Hold uses a second count, which Delete and plain releases do not touch.
	Hold = MapType(mapping.OmpxHold)
	// Private, on Target, gives the kernel fresh storage whatever is mapped. With To
	// it starts as a copy. The type must hold no pointer.
	Private = MapType(mapping.Private)
)

// String returns the names of t's parts, joined by |.
func (t MapType) String() string {
	var names []string
	for _, part := range []struct {
		bits MapType
		name string
	}{{ToFrom, "ToFrom"}, {To, "To"}, {From, "From"}, {Delete, "Delete"}, {Always, "Always"},
		{Present, "Present"}, {Close, "Close"}, {Hold, "Hold"}, {Private, "Private"}} {
		if t&part.bits == part.bits {
			names, t = append(names, part.name), t&^part.bits
		}
	}
	if t != 0 {
		names = append(names, fmt.Sprintf("%#x", uint32(t)))
	}
	return cmp.Or(strings.Join(names, "|"), "Alloc")
}

// A Map names data for an operation. Pointers, slices and strings within the data
// are followed: what they refer to is mapped in the same way, and on the device
// they refer to its copy. Their own values are never copied back.
type Map struct {
	pointer unsafe.Pointer
	count   uint64       // of elements; for a small Value, its bits
	seen    reflect.Type // what a kernel gets: []T, *T or T
	name    string
	typ     MapType
	form    form
	details *details
}

type form uint8

const (
	formNone form = iota
	formSlice
	formPointer
	formFields
	formStrided
	formWord  // a Value that travels as the argument itself
	formValue // a Value that travels as private storage
	formBuffer
)

// details holds what the rarer forms need.
type details struct {
	parts         []Map
	width, stride int
	block         *block
	offset        uint64
}

// Slice maps the elements of s. A kernel gets a []T.
func Slice[T any](t MapType, s []T) Map {
	return Map{pointer: unsafe.Pointer(unsafe.SliceData(s)), count: uint64(len(s)), seen: reflect.TypeFor[[]T](), typ: t, form: formSlice}
}

// Pointer maps *p, which may be a variable or one field of a struct. A kernel gets a *T.
func Pointer[T any](t MapType, p *T) Map {
	return Map{pointer: unsafe.Pointer(p), count: 1, seen: reflect.TypeFor[*T](), typ: t, form: formPointer}
}

// Fields maps the struct *p, but moves only the given parts. A kernel gets a *T.
//
// A part is a field, as in Pointer(To, &p.N), or what a field refers to, as in
// Slice(From, p.Data). Given a section of a slice, the field is that section on
// the device. Pointers that no part names are nil there.
func Fields[T any](p *T, parts ...Map) Map {
	m := Pointer(Alloc, p)
	m.form, m.details = formFields, &details{parts: append([]Map(nil), parts...)}
	return m
}

// Strided names, for Update, the first width elements of every stride elements of
// s. So Strided(To, m[j:], 1, n) is column j of a matrix with rows of n.
func Strided[T any](t MapType, s []T, width, stride int) Map {
	m := Slice(t, s)
	m.form, m.details = formStrided, &details{width: width, stride: stride}
	return m
}

// Value passes v to a kernel, which gets a T. The type must hold no pointer.
func Value[T any](v T) Map {
	m := Map{seen: reflect.TypeFor[T](), form: formWord}
	if size := unsafe.Sizeof(v); size <= unsafe.Sizeof(m.count) {
		copy(bytesOf(&m.count), bytesOf(&v))
		return m
	}
	kept := new(T)
	*kept = v
	m.pointer, m.count, m.form = unsafe.Pointer(kept), 1, formValue
	return m
}

func bytesOf[T any](p *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p)) }

// Named returns m with a name for errors and snapshots. The default is its element type.
func (m Map) Named(name string) Map {
	m.name = name
	return m
}

// element returns the type of the values that m counts.
func (m *Map) element() reflect.Type {
	if m.form == formWord || m.form == formValue {
		return m.seen
	}
	return m.seen.Elem()
}

func (m *Map) ref() deep.Ref {
	return deep.Ref{Pointer: m.pointer, Count: int(m.count), Elem: m.element(), Type: mapping.Type(m.typ), Name: m.name}
}

const partTypes = ToFrom | Delete | Always | Present | Close | Hold

func refsOf(parts []Map) ([]deep.Ref, error) {
	refs := make([]deep.Ref, len(parts))
	for i := range parts {
		if part := &parts[i]; part.form != formSlice && part.form != formPointer || part.typ&^partTypes != 0 {
			return nil, fmt.Errorf("part %d must be a Slice or a Pointer, and not Private", i)
		}
		refs[i] = parts[i].ref()
	}
	return refs, nil
}

// A Mapper chooses what moves of each value of one type. See [Options].
type Mapper struct {
	typ   reflect.Type
	parts deep.Mapper
}

// NewMapper returns a mapper for T. Wherever a map reaches a T, only the parts
// that the function returns are moved, as with [Fields]. Each moves in the
// directions that both it and that map ask for, and gets the map's modifiers.
func NewMapper[T any](parts func(value *T) []Map) Mapper {
	if parts == nil {
		return Mapper{}
	}
	return Mapper{reflect.TypeFor[T](), func(value unsafe.Pointer) ([]deep.Ref, error) { return refsOf(parts((*T)(value))) }}
}
