package deep

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/ferry/ferry/mapping"
)

// A Ref names Count values of one type in Go memory, and how to map them.
type Ref struct {
	Pointer unsafe.Pointer
	Count   int
	Elem    reflect.Type
	Type    mapping.Type
	Name    string
}

// A Walk gathers all that some Refs reach. Its zero value needs Reset.
type Walk struct {
	types   *Types
	pieces  []piece
	headers []header
	queue   []visit // a list, not recursion, as a linked list may be very long
	seen    map[visit]struct{}
	merges  int // pieces[:merges] may overlap one another
	// kept holds the pointees that stay on the host. Origins share it, so it is not reused.
	kept map[unsafe.Pointer]struct{}
}

// A visit is a Ref that is yet to be followed.
type visit struct {
	pointer unsafe.Pointer
	count   int
	info    *Info
	typ     mapping.Type
	bare    bool // the type's mapper has named the value itself, so it does not apply again
}

// A header is a pointer, string or slice that must be attached.
type header struct {
	slot    mapping.Range
	pointee mapping.HostAddr
	length  int
}

// Reset empties w and lets go of the memory that it refers to.
func (w *Walk) Reset(types *Types) {
	if len(w.seen) > 1024 { // clearing a large map would slow every later walk
		*w = Walk{}
	}
	clear(w.pieces)
	clear(w.queue)
	clear(w.seen)
	w.kept = nil
	w.types, w.pieces, w.headers, w.queue, w.merges = types, w.pieces[:0], w.headers[:0], w.queue[:0], 0
}

// Follow adds all that ref reaches.
func (w *Walk) Follow(ref Ref) error {
	v := visit{pointer: ref.Pointer, count: ref.Count, info: w.types.Of(ref.Elem), typ: ref.Type}
	if v.info.shared != notShared {
		v.typ = onlyTo(v.typ)
	}
	w.push(v)
	return w.drain(ref.Name)
}

// FollowParts adds one value, of which only the given parts move.
func (w *Walk) FollowParts(whole Ref, parts []Ref) error {
	v := visit{pointer: whole.Pointer, count: 1, info: w.types.Of(whole.Elem), typ: mapping.To | mapping.From}
	var modifiers mapping.Type
	for _, part := range parts {
		modifiers |= mapping.Enclosing(part.Type)
	}
	w.addPiece(v.pointer, v.info.size, modifiers, v.info, whole.Name)
	if err := w.pushParts(v, parts); err != nil {
		return err
	}
	return w.drain(whole.Name)
}

func (w *Walk) push(v visit) {
	if v.count == 0 || v.info.size == 0 || v.pointer == nil {
		return
	}
	if _, seen := w.seen[v]; !seen {
		if w.seen == nil {
			w.seen = map[visit]struct{}{}
		}
		w.seen[v] = struct{}{}
		w.queue = append(w.queue, v)
	}
}

func (w *Walk) drain(name string) error {
	for len(w.queue) > 0 {
		last := len(w.queue) - 1
		v := w.queue[last]
		w.queue[last], w.queue = visit{}, w.queue[:last]
		if err := w.visit(v, name); err != nil {
			return err
		}
	}
	w.merges = len(w.pieces)
	return nil
}

func (w *Walk) visit(v visit, name string) error {
	info, whole := v.info, v.typ
	usesMapper := info.mapper != nil && !v.bare
	if usesMapper || info.nestsMapper {
		whole = mapping.WithoutContents(whole)
	}
	w.addPiece(v.pointer, uintptr(v.count)*info.size, whole, info, name)
	for i := 0; i < v.count && !info.Flat(); i++ {
		element := visit{pointer: unsafe.Add(v.pointer, uintptr(i)*info.size), count: 1, info: info, typ: v.typ}
		var err error
		if usesMapper {
			err = w.pushMapped(element)
		} else {
			err = w.pushFields(element, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Walk) pushMapped(v visit) error {
	parts, err := v.info.mapper(v.pointer)
	if err != nil {
		return fmt.Errorf("the mapper of %s: %w", v.info.name, err)
	}
	return w.pushParts(v, parts)
}

// pushFields follows the fields of one value.
func (w *Walk) pushFields(v visit, name string) error {
	var copied uintptr // the bytes before this have their pieces
	for i := range v.info.fields {
		f := &v.info.fields[i]
		at := unsafe.Add(v.pointer, f.offset)
		switch {
		case f.mapped:
			w.addPart(v, copied, f.offset, name)
			copied = f.offset + f.typ.Size()
			w.push(visit{pointer: at, count: 1, info: w.types.Of(f.typ), typ: v.typ})
		case f.path != "":
			return f.unmappable()
		default:
			pointee := w.pointee(f, at)
			pointee.typ = v.typ
			w.attach(f, at, pointee)
		}
	}
	if v.info.nestsMapper {
		w.addPart(v, copied, v.info.size, name)
	}
	return nil
}

// pointee reads the pointer, string or slice at the given place.
func (w *Walk) pointee(f *field, at unsafe.Pointer) visit {
	v := visit{pointer: *(*unsafe.Pointer)(at), count: 1}
	switch f.typ.Kind() {
	case reflect.String:
		v.count, v.info = len(*(*string)(at)), w.types.Of(reflect.TypeFor[byte]())
	case reflect.Slice:
		v.count, v.info = len(*(*[]struct{})(at)), w.types.Of(f.typ.Elem())
	default:
		v.info = w.types.Of(f.typ.Elem())
	}
	return v
}

// nothing is what a pointer to no bytes refers to on a host device.
var nothing uint64

// Nothing returns an address that is valid for no bytes, and is not nil.
func Nothing() mapping.HostAddr { return address(unsafe.Pointer(&nothing)) }

func (w *Walk) attach(f *field, at unsafe.Pointer, pointee visit) {
	if f.opaque {
		w.keepHostValue(at)
		return
	} else if f.typ.Kind() == reflect.String || pointee.info.shared == readOnly {
		pointee.typ = onlyTo(pointee.typ)
	}
	target := address(pointee.pointer)
	if target != 0 && (pointee.count == 0 || pointee.info.size == 0) {
		target = Nothing()
	}
	w.headers = append(w.headers, header{span(at, f.typ.Size()), target, pointee.count})
	w.push(pointee)
}

// pushParts follows the parts that were chosen of one value.
func (w *Walk) pushParts(whole visit, parts []Ref) error {
	for _, ref := range parts {
		part := visit{pointer: ref.Pointer, count: ref.Count, info: w.types.Of(ref.Elem)}
		part.typ = mapping.Inherit(whole.typ, ref.Type)
		switch {
		case part.pointer == nil || part.span().Size() == 0:
		case whole.span().Contains(part.span()):
			part.bare = part.pointer == whole.pointer && part.info == whole.info
			w.push(part)
			w.attachTo(whole, part) // a slice may refer to an array beside it
		case !w.attachTo(whole, part):
			return fmt.Errorf("%s %w as a part of %s: it is neither a field nor what a field refers to",
				part.info.name, ErrUnmappable, whole.info.name)
		}
	}
	return nil
}

// attachTo attaches the fields of whole that refer to exactly part, or else the
// first slice of which part is a section.
func (w *Walk) attachTo(whole, part visit) (found bool) {
	for _, exact := range []bool{true, false} {
		for i := range whole.info.inner {
			f := &whole.info.inner[i]
			if f.path != "" || f.typ.Kind() == reflect.String || f.typ.Elem().Size() != part.info.size {
				continue
			}
			at := unsafe.Add(whole.pointer, f.offset)
			pointee := w.pointee(f, at)
			if pointee.info == part.info && (pointee.span() == part.span() || !exact && !found && pointee.span().Contains(part.span())) {
				w.attach(f, at, part)
				found = true
			}
		}
		if found {
			break
		}
	}
	return found
}

func (v *visit) span() mapping.Range { return span(v.pointer, uintptr(v.count)*v.info.size) }

// address makes a key of a pointer. The piece, and then the entry, keeps the pointer itself.
func address(p unsafe.Pointer) mapping.HostAddr { return mapping.HostAddr(p) }

func span(p unsafe.Pointer, size uintptr) mapping.Range {
	return mapping.Range{Begin: address(p), End: address(p) + mapping.HostAddr(size)}
}
