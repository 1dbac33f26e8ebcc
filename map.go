package ferry

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/internal/engine"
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
func (t MapType) String() string { return engine.TypeName(mapping.Type(t)) }

// A Map names data for an operation. Pointers, slices and strings within the data
// are followed: what they refer to is mapped in the same way, and on the device
// they refer to its copy. Their own values are never copied back.
type Map struct{ inner engine.Map }

// innerMaps views maps as what they wrap. Copying them would cost a small region a tenth of its time.
func innerMaps(maps []Map) []engine.Map {
	return unsafe.Slice((*engine.Map)(unsafe.Pointer(unsafe.SliceData(maps))), len(maps))
}

// Slice maps the elements of s. A kernel gets a []T.
func Slice[T any](t MapType, s []T) Map {
	return Map{engine.Map{
		Pointer: unsafe.Pointer(unsafe.SliceData(s)), Count: uint64(len(s)), Seen: reflect.TypeFor[[]T](), Type: mapping.Type(t), Form: engine.FormSlice,
	}}
}

// Pointer maps *p, which may be a variable or one field of a struct. A kernel gets a *T.
func Pointer[T any](t MapType, p *T) Map {
	return Map{engine.Map{Pointer: unsafe.Pointer(p), Count: 1, Seen: reflect.TypeFor[*T](), Type: mapping.Type(t), Form: engine.FormPointer}}
}

// Fields maps the struct *p, but moves only the given parts. A kernel gets a *T.
//
// A part is a field, as in Pointer(To, &p.N), or what a field refers to, as in
// Slice(From, p.Data). Given a section of a slice, the field is that section on
// the device. Pointers that no part names are nil there.
func Fields[T any](p *T, parts ...Map) Map {
	m := Pointer(Alloc, p)
	m.inner.Form, m.inner.Details = engine.FormFields, &engine.Details{Parts: slices.Clone(innerMaps(parts))}
	return m
}

// Strided names, for Update, the first width elements of every stride elements of
// s. So Strided(To, m[j:], 1, n) is column j of a matrix with rows of n.
func Strided[T any](t MapType, s []T, width, stride int) Map {
	m := Slice(t, s)
	m.inner.Form, m.inner.Details = engine.FormStrided, &engine.Details{Width: width, Stride: stride}
	return m
}

// Value passes v to a kernel, which gets a T. The type must hold no pointer.
func Value[T any](v T) Map { return Map{engine.Value(v)} }

// Named returns m with a name for errors and snapshots. The default is its element type.
func (m Map) Named(name string) Map {
	m.inner.Name = name
	return m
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
	return Mapper{reflect.TypeFor[T](), func(value unsafe.Pointer) ([]deep.Ref, error) { return engine.RefsOf(innerMaps(parts((*T)(value)))) }}
}
