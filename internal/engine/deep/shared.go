package deep

import (
	"reflect"
	"unsafe"

	"github.com/ferry/ferry/mapping"
)

// sharing says how a deep copy treats a type whose values the standard library shares among goroutines and never changes.
type sharing uint8

const (
	notShared sharing = iota
	readOnly          // a table that any kernel can read: it only goes to the device
	opaque            // only Go can use it, and may go by its address: a pointer to it keeps the host's value
)

// sharedTypes goes by name, so that no program links these packages for ferry's sake.
var sharedTypes = map[[2]string]sharing{
	{"time", "Location"}:               opaque,
	{"regexp", "Regexp"}:               opaque,
	{"runtime", "Func"}:                opaque,
	{"net/url", "Userinfo"}:            opaque,
	{"encoding/base32", "Encoding"}:    opaque,
	{"encoding/base64", "Encoding"}:    opaque,
	{"crypto/elliptic", "CurveParams"}: opaque,
	{"hash/crc32", "Table"}:            readOnly,
	{"hash/crc64", "Table"}:            readOnly,
	{"unicode", "RangeTable"}:          readOnly,
	{"unicode", "CaseRange"}:           readOnly,
}

func sharingOf(t reflect.Type) sharing { return sharedTypes[[2]string{t.PkgPath(), t.Name()}] }

// isHandle reports whether a field is the one pointer of a unique.Handle, as in a netip.Addr, or of an embed.FS.
func isHandle(f reflect.StructField) bool {
	return f.Type.Kind() == reflect.Pointer && (f.PkgPath == "unique" || f.PkgPath == "embed")
}

// onlyTo is the map type of bytes that must not be written, and that no kernel can fill.
func onlyTo(t mapping.Type) mapping.Type { return t&^mapping.From | mapping.To }

// keepHostValue gives the device a pointer as it is: a header of no elements is not translated.
func (w *Walk) keepHostValue(at unsafe.Pointer) {
	pointee := *(*unsafe.Pointer)(at)
	w.headers = append(w.headers, header{span(at, unsafe.Sizeof(pointee)), address(pointee), 0})
	if w.kept == nil {
		w.kept = map[unsafe.Pointer]struct{}{}
	}
	w.kept[pointee] = struct{}{}
}

// newOrigin returns one that also keeps alive what the device has the host's pointers to. The
// collector does not see those, and the host may drop its own while the data is mapped.
func (w *Walk) newOrigin() *mapping.Origin {
	if w.kept == nil {
		return new(mapping.Origin)
	}
	both := &struct {
		mapping.Origin
		kept map[unsafe.Pointer]struct{}
	}{kept: w.kept}
	return &both.Origin
}
