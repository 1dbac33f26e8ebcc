package ferry

import (
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// A Buffer is an array in one device's memory that the program manages itself.
// Like a slice it is a view, and cheap to copy.
type Buffer[T any] struct {
	block  *block
	offset uint64 // in bytes
	len    int
}

// NewBuffer allocates n elements, with unspecified contents. T must hold no pointer.
func NewBuffer[T any](d *Device, n int) (Buffer[T], error) {
	info := d.runtime.types.Of(reflect.TypeFor[T]())
	b := &block{device: d, size: (max(uint64(n)*info.Size(), 1) + 63) &^ 63}
	var err error
	switch {
	case !info.Plain():
		err = fmt.Errorf("%v %w to a buffer, because it holds pointers", reflect.TypeFor[T](), ErrUnmappable)
	case n < 0 || uint64(n) > math.MaxInt64/max(info.Size(), 1):
		err = fmt.Errorf("%d is not a number of elements", n)
	default:
		if runErr := d.runNow(queue.Issue(func(lane *queue.Lane) { b.address, err = lane.Alloc(b.size) })); runErr != nil {
			err = runErr
		}
	}
	if err != nil {
		return Buffer[T]{}, d.wrap("new buffer", err)
	}
	return Buffer[T]{block: b, len: n}, nil
}

// Len returns the number of elements.
func (b Buffer[T]) Len() int { return b.len }

// Slice returns the elements [low, high) of b, and panics if they are out of range.
func (b Buffer[T]) Slice(low, high int) Buffer[T] {
	if low < 0 || high < low || high > b.len {
		panic(fmt.Sprintf("ferry: bounds [%d:%d] out of range for a buffer of %d", low, high, b.len))
	}
	return Buffer[T]{b.block, b.offset + sizeOf[T](low), high - low}
}

// Arg passes b to a kernel on its device, which gets a []T.
func (b Buffer[T]) Arg() Map {
	return Map{count: uint64(b.len), seen: reflect.TypeFor[[]T](), form: formBuffer, details: &details{block: b.block, offset: b.offset}}
}

func (b Buffer[T]) address() devices.Addr { return b.block.address + devices.Addr(b.offset) }

func sizeOf[T any](n int) uint64 { return uint64(n) * uint64(unsafe.Sizeof(*new(T))) }

func sliceBytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), sizeOf[T](len(s)))
}

// The operations below work on their buffers' devices, whichever device or stream they are given to.

// Upload copies src to dst, which must have the same length.
func Upload[T any](dst Buffer[T], src []T) Op {
	return bufferOp("upload", dst.len, len(src), func() *stage {
		return dst.block.issue(func(lane *queue.Lane) { lane.Upload(dst.address(), sliceBytes(src), shadow.Mask{}) })
	}, dst.block)
}

// Download copies src to dst, which must have the same length.
func Download[T any](dst []T, src Buffer[T]) Op {
	return bufferOp("download", len(dst), src.len, func() *stage {
		return src.block.issue(func(lane *queue.Lane) { lane.Download(sliceBytes(dst), src.address(), shadow.Mask{}) })
	}, src.block)
}

// Copy copies src to dst, which must have the same length and may be on another device.
func Copy[T any](dst, src Buffer[T]) Op {
	return bufferOp("copy", dst.len, src.len, func() *stage {
		c := offload.OneRun(uint64(dst.address()), uint64(src.address()), sizeOf[T](src.len))
		c.Dst, c.Src = dst.block.device.actor, src.block.device.actor
		return copyStages(c, dst.block.device, src.block.device)
	}, dst.block, src.block)
}

// Associate maps host onto b, which must have the same length, without copying.
// The mapping outlasts any Exit, so only Always and Update move its data.
func Associate[T any](host []T, b Buffer[T]) Op {
	return bufferOp("associate", len(host), b.len, func() *stage {
		return &stage{host: func() error {
			origin := &mapping.Origin{Name: reflect.TypeFor[T]().String(), Memory: unsafe.Pointer(unsafe.SliceData(host))}
			return b.block.associate(origin, sizeOf[T](b.len), b.address())
		}}
	}, b.block)
}

// Disassociate ends the mapping that Associate made of the same arguments.
func Disassociate[T any](host []T, b Buffer[T]) Op {
	return bufferOp("disassociate", len(host), b.len, func() *stage {
		return &stage{host: func() error { return b.block.disassociate(unsafe.Pointer(unsafe.SliceData(host))) }}
	}, b.block)
}

// Free releases the whole allocation that b is a part of. It fails while that is
// associated or in use, and afterwards every use of it fails.
func Free[T any](b Buffer[T]) Op {
	return stagedOp("free", func(*task) (*stage, error) {
		if err := b.block.retire(); err != nil {
			return nil, err
		}
		return b.block.issue(func(lane *queue.Lane) { lane.Free(b.block.address, b.block.size) }), nil
	})
}
