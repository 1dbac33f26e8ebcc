package deep

import (
	"cmp"
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/shadow"
)

// A Packing lays all that a walk has reached into one block, so that it moves in one
// transfer and needs no walk again. It holds until the program changes one of the pointers.
type Packing struct {
	size   uint64
	covers []cover
	runs   []run
	links  []link
	kept   map[unsafe.Pointer]struct{} // as in a Walk
}

// A cover is some pieces that overlap, or one that overlaps no other.
type cover struct {
	span    mapping.Range
	offset  uint64
	returns bool
}

// A run is bytes that hold no pointer.
type run struct {
	host    []byte
	offset  uint64
	returns bool
}

// A link is a header in the block.
type link struct {
	offset, words   uint64
	pointee, length uint64
	isWithin        bool // pointee is an offset in the block, and not an address
}

// packedAlign is the alignment that values keep, which is that of malloc.
const packedAlign = 16

// Pack lays out what has been followed.
func (w *Walk) Pack() *Packing {
	p := &Packing{kept: w.kept}
	slices.SortFunc(w.pieces, func(a, b piece) int { return cmp.Compare(a.span.Begin, b.span.Begin) })
	for i := range w.pieces {
		p.add(&w.pieces[i])
	}
	p.size = (p.size + packedAlign - 1) &^ (packedAlign - 1)
	for _, h := range w.headers {
		l := link{words: h.slot.Size() / shadow.WordSize, length: uint64(h.length)}
		l.offset, _ = p.Offset(h.slot.Begin)
		if l.pointee, l.isWithin = p.Offset(h.pointee); !l.isWithin || h.length == 0 {
			l.pointee, l.isWithin = uint64(h.pointee), false
		}
		p.links = append(p.links, l)
	}
	return p
}

// add takes the pieces in the order of their addresses.
func (p *Packing) add(piece *piece) {
	if len(p.covers) == 0 || p.covers[len(p.covers)-1].span.End <= piece.span.Begin {
		p.covers = append(p.covers, cover{span: piece.span, offset: p.size + (uint64(piece.span.Begin)-p.size)%packedAlign})
	}
	c, returns := &p.covers[len(p.covers)-1], piece.typ.Has(mapping.From)
	c.span.End, c.returns = max(c.span.End, piece.span.End), c.returns || returns
	if p.size = c.offset + c.span.Size(); !returns && !piece.typ.Has(mapping.To) {
		return
	}
	// Even what is only From goes up, since it may have been evicted.
	skip, size := uint64(piece.span.Begin-address(piece.first)), piece.span.Size()
	host, offset := unsafe.Slice((*byte)(unsafe.Add(piece.first, skip)), size), c.offset+uint64(piece.span.Begin-c.span.Begin)
	var next uint64
	for word := range (shadow.Mask{Layout: piece.info.layout, Start: skip}).Within(size) {
		at := word.Offset - skip
		if at > next {
			p.runs = append(p.runs, run{host[next:at], offset + next, returns})
		}
		next = at + shadow.WordSize
	}
	if next < size {
		p.runs = append(p.runs, run{host[next:], offset + next, returns})
	}
}

// Size returns that of the block.
func (p *Packing) Size() uint64 { return p.size }

// Offset returns the place of a host byte in the block, and whether it has one.
func (p *Packing) Offset(a mapping.HostAddr) (uint64, bool) {
	i, _ := slices.BinarySearchFunc(p.covers, a, func(c cover, a mapping.HostAddr) int { return cmp.Compare(c.span.End-1, a) })
	if i == len(p.covers) || a < p.covers[i].span.Begin {
		return 0, false
	}
	return p.covers[i].offset + uint64(a-p.covers[i].span.Begin), true
}

// Written returns the host's ranges that Scatter may write to.
func (p *Packing) Written() (ranges []mapping.Range) {
	for _, c := range p.covers {
		switch last := len(ranges) - 1; {
		case !c.returns:
		case last >= 0 && ranges[last].End == c.span.Begin:
			ranges[last].End = c.span.End
		default:
			ranges = append(ranges, c.span)
		}
	}
	return ranges
}

// Gather returns the contents of a block at the given device address.
func (p *Packing) Gather(base uint64) []byte {
	block := make([]byte, p.size)
	for _, r := range p.runs {
		copy(block[r.offset:], r.host)
	}
	for _, l := range p.links {
		if l.isWithin {
			l.pointee += base
		}
		binary.NativeEndian.PutUint64(block[l.offset:], l.pointee)
		for word := uint64(1); word < l.words; word++ {
			binary.NativeEndian.PutUint64(block[l.offset+word*shadow.WordSize:], l.length)
		}
	}
	return block
}

// Scatter copies a block's contents to the host, around its pointers.
func (p *Packing) Scatter(block []byte) {
	for _, r := range p.runs {
		if r.returns {
			copy(r.host, block[r.offset:])
		}
	}
}
