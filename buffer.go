package ferry

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/ferry/ferry/internal/engine"
)

// A Buffer is an array in one device's memory that the program manages itself.
// Like a slice it is a view, and cheap to copy.
type Buffer[T any] struct{ view engine.View }

// NewBuffer allocates n elements, with unspecified contents. T must hold no pointer.
func NewBuffer[T any](d *Device, n int) (Buffer[T], error) {
	view, err := d.inner().NewBuffer(reflect.TypeFor[T](), n)
	return Buffer[T]{view}, err
}

// Len returns the number of elements.
func (b Buffer[T]) Len() int { return b.view.Len() }

// Slice returns the elements [low, high) of b, and panics if they are out of range.
func (b Buffer[T]) Slice(low, high int) Buffer[T] {
	if low < 0 || high < low || high > b.Len() {
		panic(fmt.Sprintf("ferry: bounds [%d:%d] out of range for a buffer of %d", low, high, b.Len()))
	}
	return Buffer[T]{b.view.Slice(low, high)}
}

// Arg passes b to a kernel on its device, which gets a []T.
func (b Buffer[T]) Arg() Map {
	return Map{engine.Map{Count: uint64(b.Len()), Seen: reflect.TypeFor[[]T](), Form: engine.FormBuffer, Details: &engine.Details{View: b.view}}}
}

func onHost[T any](s []T) engine.Host {
	return engine.Host{First: unsafe.Pointer(unsafe.SliceData(s)), Len: len(s)}
}

// The operations below work on their buffers' devices, whichever device or stream they are given to.

// Upload copies src to dst, which must have the same length.
func Upload[T any](dst Buffer[T], src []T) Op { return Op{engine.Upload(dst.view, onHost(src))} }

// Download copies src to dst, which must have the same length.
func Download[T any](dst []T, src Buffer[T]) Op { return Op{engine.Download(onHost(dst), src.view)} }

// Copy copies src to dst, which must have the same length and may be on another device.
func Copy[T any](dst, src Buffer[T]) Op { return Op{engine.Copy(dst.view, src.view)} }

// Associate maps host onto b, which must have the same length, without copying.
// The mapping outlasts any Exit, so only Always and Update move its data.
func Associate[T any](host []T, b Buffer[T]) Op {
	return Op{engine.Associate(onHost(host), b.view, reflect.TypeFor[T]().String())}
}

// Disassociate ends the mapping that Associate made of the same arguments.
func Disassociate[T any](host []T, b Buffer[T]) Op {
	return Op{engine.Disassociate(onHost(host), b.view)}
}

// Free releases the whole allocation that b is a part of. It fails while that is
// associated or in use, as by a kernel that began before Disassociate. Afterwards every use of it fails.
func Free[T any](b Buffer[T]) Op { return Op{engine.Free(b.view)} }
