package engine

import (
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/engine/deep"
	"github.com/ferry/ferry/internal/offload"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

// A View is some elements of a block.
type View struct {
	block        *block
	offset, size uint64 // in bytes
	len          int
}

// NewBuffer allocates n elements.
func (d *Device) NewBuffer(element reflect.Type, n int) (View, error) {
	info := d.runtime.types.Of(element)
	b := &block{device: d, size: (max(uint64(n)*info.Size(), 1) + 63) &^ 63}
	var err error
	switch {
	case !info.Plain():
		err = fmt.Errorf("%v %w to a buffer, because it holds pointers", element, deep.ErrUnmappable)
	case n < 0 || uint64(n) > math.MaxInt64/max(info.Size(), 1):
		err = fmt.Errorf("%d is not a number of elements", n)
	default:
		err = d.runNow(offload.Allocate(b.size, &b.address))
	}
	if err != nil {
		return View{}, d.wrap("new buffer", err)
	}
	return View{block: b, size: uint64(n) * info.Size(), len: n}, nil
}

// Len returns the number of elements.
func (v View) Len() int { return v.len }

// Slice returns the elements [low, high), which must be within v.
func (v View) Slice(low, high int) View {
	element := v.size / uint64(max(v.len, 1))
	return View{v.block, v.offset + uint64(low)*element, uint64(high-low) * element, high - low}
}

func (v View) address() devices.Addr { return v.block.address + devices.Addr(v.offset) }

// A Host is the elements of a Go slice.
type Host struct {
	First unsafe.Pointer
	Len   int
}

// bytes returns those of a Host that has the length of v.
func (h Host) bytes(v View) []byte { return unsafe.Slice((*byte)(h.First), v.size) }

// Upload copies src to dst.
func Upload(dst View, src Host) Op {
	return bufferOp("upload", dst.len, src.Len, func() *stage {
		return dst.block.issue(func(lane *queue.Lane) { lane.Upload(dst.address(), src.bytes(dst), shadow.Mask{}) })
	}, dst.block)
}

// Download copies src to dst.
func Download(dst Host, src View) Op {
	return bufferOp("download", dst.Len, src.len, func() *stage {
		return src.block.issue(func(lane *queue.Lane) { lane.Download(dst.bytes(src), src.address(), shadow.Mask{}) })
	}, src.block)
}

// Copy copies src to dst, which may be on another device.
func Copy(dst, src View) Op {
	return bufferOp("copy", dst.len, src.len, func() *stage {
		c := offload.OneRun(uint64(dst.address()), uint64(src.address()), src.size)
		c.Dst, c.Src = dst.block.device.core, src.block.device.core
		return copyStages(c, dst.block.device, src.block.device)
	}, dst.block, src.block)
}

// copyStages carries c out, one stage for each piece of its work.
func copyStages(c *offload.Copy, dst, src *Device) *stage {
	on, work := c.Next()
	if on == nil {
		return &stage{host: func() error { return nil }}
	}
	s := &stage{device: dst, work: work}
	if on != dst.core {
		s.device = src
	}
	s.then = func(err error) (*stage, error) {
		if err != nil || c.IsComplete() {
			return nil, err
		}
		return copyStages(c, dst, src), nil
	}
	return s
}

// Associate maps host onto v, under the given name.
func Associate(host Host, v View, name string) Op {
	return bufferOp("associate", host.Len, v.len, func() *stage {
		return &stage{host: func() error {
			return v.block.associate(&mapping.Origin{Name: name, Memory: host.First}, v.size, v.address())
		}}
	}, v.block)
}

// Disassociate ends the mapping that Associate made.
func Disassociate(host Host, v View) Op {
	return bufferOp("disassociate", host.Len, v.len, func() *stage {
		return &stage{host: func() error { return v.block.disassociate(host.First) }}
	}, v.block)
}

// Free releases the whole block of v.
func Free(v View) Op {
	return stagedOp("free", func(*Task) (*stage, error) {
		if err := v.block.retire(); err != nil {
			return nil, err
		}
		return v.block.issue(func(lane *queue.Lane) { lane.Free(v.block.address, v.block.size) }), nil
	})
}

// bufferOp returns an Op that keeps the blocks from being freed while its stages run.
func bufferOp(name string, dstLen, srcLen int, first func() *stage, blocks ...*block) Op {
	return stagedOp(name, func(*Task) (*stage, error) {
		if dstLen != srcLen {
			return nil, fmt.Errorf("the lengths differ: %d and %d", dstLen, srcLen)
		}
		for i, b := range blocks {
			if err := b.acquire(); err != nil {
				releaseAll(blocks[:i])
				return nil, err
			}
		}
		return finally(first(), func() { releaseAll(blocks) }), nil
	})
}

func releaseAll(blocks []*block) {
	for _, b := range blocks {
		b.release()
	}
}
