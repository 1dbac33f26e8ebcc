package shadow

import (
	"math"
	"slices"
)

// A Layout says which words of Go memory belong to pointers, slice headers and
// string headers. Device bytes in one of them could crash the collector.
type Layout struct {
	Stride uint64   // size of one element; the pattern repeats
	Words  []uint64 // offsets within an element: ascending, and at least one
	Skip   uint64   // bytes of the first element that lie before the mapped range
}

// A layoutCursor walks a layout's words as offsets in the mapped range.
type layoutCursor struct {
	layout  *Layout
	element uint64 // where the current element starts, counted from the first
	index   int
}

func (l *Layout) cursor(from uint64) layoutCursor {
	if l == nil {
		return layoutCursor{}
	}
	from += l.Skip
	c := layoutCursor{layout: l, element: from - from%l.Stride}
	c.index, _ = slices.BinarySearch(l.Words, from%l.Stride)
	c.wrap()
	return c
}

func (c *layoutCursor) wrap() {
	if c.index == len(c.layout.Words) {
		c.element, c.index = c.element+c.layout.Stride, 0
	}
}

func (c *layoutCursor) offset() uint64 {
	if c.layout == nil {
		return math.MaxUint64
	}
	return c.element + c.layout.Words[c.index] - c.layout.Skip
}

// skip steps over the current word if it is at offset.
func (c *layoutCursor) skip(offset uint64) {
	if c.offset() == offset {
		c.index++
		c.wrap()
	}
}

func (c *layoutCursor) yieldBefore(end uint64, yield func(Word) bool) bool {
	for at := c.offset(); at < end; at = c.offset() {
		if !yield(Word{Offset: at}) {
			return false
		}
		c.skip(at)
	}
	return true
}
