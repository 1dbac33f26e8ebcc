package abi

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/ferry/ferry/internal/raw"
)

// NonContiguous is the map type of a strided section in target update. Its row's
// begin points at one record for each dimension.
const NonContiguous = 1 << 44

// maxRank bounds the dimensions of a rectangle. The languages stop at 15.
const maxRank = 1 << 10

// A Section is a strided part of an array: the same run of bytes, repeated along
// each dimension. The last dimension varies fastest.
type Section struct {
	First      uint64 // the address of the first run
	Run        uint64
	Dimensions []Dimension
}

// A Dimension repeats what lies within it.
type Dimension struct{ Count, Stride uint64 }

// Runs returns the number of runs that hold any bytes.
func (s *Section) Runs() uint64 {
	runs := min(s.Run, 1)
	for _, d := range s.Dimensions {
		runs *= d.Count
	}
	return runs
}

// At returns the address of a run.
func (s *Section) At(run uint64) uint64 {
	address := s.First
	for i := len(s.Dimensions) - 1; i > 0; i-- {
		d := s.Dimensions[i]
		address, run = address+run%d.Count*d.Stride, run/d.Count
	}
	if len(s.Dimensions) > 0 {
		address += run * s.Dimensions[0].Stride
	}
	return address
}

// contiguous reports whether the last dimension leaves no gaps between the runs.
func (s *Section) contiguous() bool {
	return len(s.Dimensions) > 0 && s.Dimensions[len(s.Dimensions)-1].Stride == s.Run
}

func (s *Section) fold() {
	s.Run *= s.Dimensions[len(s.Dimensions)-1].Count
	s.Dimensions = s.Dimensions[:len(s.Dimensions)-1]
}

// A dimensionRecord is one dimension of a strided row. One more, which describes an element, ends the list.
type dimensionRecord struct{ offset, count, stride uint64 }

// isEmpty reports whether the count is 0 or negative. clang drops the sign of a length of type int,
// so that is what billions of separate runs are taken for. Copying them would take hours.
func (r *dimensionRecord) isEmpty(element uint64) bool {
	return int64(r.count) <= 0 || r.count>>31 == 1 && r.stride != element
}

const maxRecords = 32

// recordsInBytes returns a list whose offsets count bytes. The row's size counts its
// records, and its element is a run of single bytes.
func recordsInBytes(address uintptr, size uint64) (dimensions []dimensionRecord, element uint64) {
	if size < 2 || size > maxRecords {
		return nil, 0
	}
	records := raw.Slice[dimensionRecord](address, int(size))
	if last := records[size-1]; last.offset == 0 && last.stride == 1 {
		return records[:size-1], last.count
	}
	return nil, 0
}

// recordsInElements finds the end of a list whose offsets count elements. The row's size
// counts the records, but if the length is not a constant, clang passes its bytes.
func recordsInElements(address uintptr, size uint64) (dimensions []dimensionRecord, element uint64) {
	for n := 2; n <= maxRecords; n++ {
		records := raw.Slice[dimensionRecord](address, n)
		if last := records[n-1]; last.offset == 0 && last.count == 1 && (size == uint64(n) || size == records[n-2].count*last.stride) {
			return records[:n-1], last.stride
		}
	}
	return nil, 0
}

// Section decodes a NonContiguous row. inBytes is clang.Release.SectionsInBytes of
// the compiler that linked the caller, whose objects may be older.
//
// A record's stride includes the step. Where its offset counts elements, the first
// element follows only for the innermost dimension, and for the others a step of 1 is assumed.
func (m *Maps) Section(row int, inBytes bool) (Section, error) {
	bases, begins, sizes, _ := m.Columns()
	if int64(sizes[row]) < 0 {
		return Section{}, nil
	}
	s := Section{First: uint64(bases[row])}
	var records []dimensionRecord
	if inBytes {
		records, s.Run = recordsInBytes(begins[row], sizes[row])
	}
	if inBytes = records != nil; !inBytes {
		records, s.Run = recordsInElements(begins[row], sizes[row])
	}
	if records == nil {
		return Section{}, fmt.Errorf("a strided section of size %d has no last dimension among its first %d", int64(sizes[row]), maxRecords)
	}
	if slices.ContainsFunc(records, func(r dimensionRecord) bool { return r.isEmpty(s.Run) }) {
		return Section{}, nil
	}
	elements := uint64(1)
	for i, r := range records {
		if elements = product(elements, r.count); elements == tooMany || product(r.count, r.stride) == tooMany {
			return Section{}, fmt.Errorf("a strided section has the length %d and a stride of %d bytes", r.count, int64(r.stride))
		}
		switch {
		case inBytes:
			s.First += r.offset
		case i == len(records)-1:
			s.First += r.offset * s.Run
		default:
			s.First += r.offset * r.stride
		}
		s.Dimensions = append(s.Dimensions, Dimension{r.count, r.stride})
	}
	// A member's base is its struct's. The parent's row begins at its lowest member.
	if parent, only := m.parent(row); only {
		s.First = uint64(begins[parent])
	}
	for s.contiguous() {
		s.fold()
	}
	return s, nil
}

// tooMany is the size of the largest address space.
const tooMany = 1 << 57

// product returns a times b, or tooMany if that is no smaller.
func product(a, b uint64) uint64 {
	if high, low := bits.Mul64(a, b); high == 0 {
		return min(low, tooMany)
	}
	return tooMany
}

// parent returns the row that the given one is a member of, and whether it is the only member.
func (m *Maps) parent(row int) (parent int, only bool) {
	const memberShift = 48
	_, _, _, types := m.Columns()
	members := 0
	for _, t := range types {
		if t>>memberShift == types[row]>>memberShift {
			members++
		}
	}
	parent = int(types[row]>>memberShift) - 1
	const pointee = 0x10
	return parent, parent >= 0 && parent < row && members == 1 && types[row]&pointee == 0
}

// Rect holds the arguments of omp_target_memcpy_rect. It mirrors struct ferry_rect.
type Rect struct {
	Element  uint64
	Rank     int64
	Volume   uintptr
	Dst, Src RectSide
}

// A RectSide is one of the two arrays of a Rect.
type RectSide struct {
	Address          uint64
	Device           int64
	Offsets, Extents uintptr
}

// Sections returns the parts of the two arrays. They have the same runs.
func (r *Rect) Sections() (dst, src Section, err error) {
	if r.Rank < 1 || r.Rank > maxRank || r.Element == 0 {
		return dst, src, fmt.Errorf("%d dimensions of %d-byte elements: there must be 1 to %d, of 1 byte or more", r.Rank, r.Element, maxRank)
	}
	if dst, err = r.section(&r.Dst); err != nil {
		return dst, src, fmt.Errorf("the destination: %w", err)
	}
	if src, err = r.section(&r.Src); err != nil {
		return dst, src, fmt.Errorf("the source: %w", err)
	}
	for dst.contiguous() && src.contiguous() {
		dst.fold()
		src.fold()
	}
	return dst, src, nil
}

func (r *Rect) section(side *RectSide) (Section, error) {
	if r.Volume == 0 || side.Offsets == 0 || side.Extents == 0 {
		return Section{}, errors.New("the volume, the offsets or the dimensions are null")
	}
	rank := int(r.Rank)
	volume, offsets, extents := raw.Slice[uint64](r.Volume, rank), raw.Slice[uint64](side.Offsets, rank), raw.Slice[uint64](side.Extents, rank)
	s, stride := Section{First: side.Address, Run: r.Element, Dimensions: make([]Dimension, rank)}, r.Element
	for i := rank - 1; i >= 0; i-- {
		// The outermost extent plays no part in an address, and programs leave it loose.
		extent := extents[i]
		if i == 0 {
			extent = max(offsets[i]+volume[i], offsets[i], volume[i])
		}
		next := product(stride, extent)
		if volume[i] > extent || offsets[i] > extent-volume[i] || next == tooMany {
			return Section{}, fmt.Errorf("%d elements from %d do not fit in dimension %d, which has %d", int64(volume[i]), int64(offsets[i]), i, int64(extents[i]))
		}
		s.First += offsets[i] * stride
		s.Dimensions[i], stride = Dimension{volume[i], stride}, next
	}
	return s, nil
}
