package deep

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/shadow"
)

// A piece is one run of bytes to map. An item's label is its piece's index plus one.
type piece struct {
	span  mapping.Range
	typ   mapping.Type
	first unsafe.Pointer // the first value that span touches
	info  *Info
	name  string
}

func (w *Walk) addPiece(first unsafe.Pointer, size uintptr, t mapping.Type, info *Info, name string) {
	w.pieces = append(w.pieces, piece{})
	p := &w.pieces[len(w.pieces)-1]
	p.span, p.typ, p.first, p.info, p.name = span(first, size), t, first, info, name
}

// addPart adds the bytes [begin, end) of one value.
func (w *Walk) addPart(v visit, begin, end uintptr, name string) {
	if begin < end {
		w.addPiece(v.pointer, end, v.typ, v.info, name)
		w.pieces[len(w.pieces)-1].span.Begin += mapping.HostAddr(begin)
	}
}

// AddTo gives a list all that has been followed. Pointers may lead into the middle of
// a slice that is found later, and slices may overlap. So the pieces go in address
// order, and those that overlap come after one item that covers them all.
func (w *Walk) AddTo(list *mapping.List) {
	clear(w.pieces[w.merges:])
	w.pieces = w.pieces[:w.merges]
	slices.SortFunc(w.pieces, func(a, b piece) int {
		return cmp.Or(cmp.Compare(a.span.Begin, b.span.Begin), cmp.Compare(b.span.End, a.span.End))
	})
	for first, next := 0, 0; first < len(w.pieces); first = next {
		cover := w.pieces[first].span
		for next = first + 1; next < len(w.pieces) && w.pieces[next].span.Begin < cover.End; next++ {
			cover.End = max(cover.End, w.pieces[next].span.End)
		}
		if cover != w.pieces[first].span {
			add(list, cover, mapping.Enclosing(w.pieces[first].typ), first)
		}
		for i := first; i < next; i++ {
			add(list, w.pieces[i].span, w.pieces[i].typ, i)
		}
	}
	for _, h := range w.headers {
		list.AddHeader(h.slot, h.pointee, uint64(h.length))
	}
}

// AppendRanges appends those of all that has been followed. They may overlap.
func (w *Walk) AppendRanges(ranges []mapping.Range) []mapping.Range {
	for i := range w.pieces[:w.merges] {
		ranges = append(ranges, w.pieces[i].span)
	}
	return ranges
}

// AddFlat gives a list count values that have nothing to follow, or that have been
// followed already. It must come after AddTo.
func (w *Walk) AddFlat(list *mapping.List, first unsafe.Pointer, count int, info *Info, t mapping.Type, name string) {
	w.addPiece(first, uintptr(count)*info.size, t, info, name)
	add(list, w.pieces[len(w.pieces)-1].span, t, len(w.pieces)-1)
}

func add(list *mapping.List, r mapping.Range, t mapping.Type, piece int) {
	var row mapping.Row
	row.Base, row.Begin, row.Size, row.Type, row.Label = r.Begin, r.Begin, r.Size(), t, uintptr(piece+1)
	list.Add(&row)
}

// Origin describes r, the range of an item with the given label.
func (w *Walk) Origin(label uintptr, r mapping.Range) *mapping.Origin {
	if label == 0 {
		return nil
	}
	p := &w.pieces[label-1]
	origin := w.newOrigin()
	origin.Name = cmp.Or(p.name, p.info.name)
	if !p.span.Overlaps(r) || r.Begin < p.span.Begin {
		return origin // only an error asks about another range, and it needs the name alone
	}
	skip := uintptr(r.Begin - address(p.first))
	origin.Memory, origin.Layout = unsafe.Add(p.first, skip), p.info.layout
	if layout := p.info.layout; layout != nil && skip != 0 {
		origin.Layout = &shadow.Layout{Stride: layout.Stride, Words: layout.Words, Skip: uint64(skip)}
	}
	return origin
}
