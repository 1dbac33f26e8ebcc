//go:build linux && cgo

package cuda

import (
	"cmp"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
)

const (
	stagingSize = 1 << 20
	// The driver stages larger copies itself, and overlaps that with the transfer.
	maxStaged = stagingSize / 4
	// maxHeldBack bounds the search for an upload that a later one can be written into.
	maxHeldBack = 64
)

// staging is a stream's pinned buffer, and the small transfers that are held back in
// order to merge them. Only one direction is held back at a time.
type staging struct {
	base devices.Addr
	free []byte

	mirrored  []*slab
	uploads   []piece // from the buffer
	downloads []piece // to the program's memory
	arriving  []arrival
}

type piece struct {
	device devices.Addr
	host   []byte
}

func (p *piece) end() devices.Addr { return p.device + devices.Addr(len(p.host)) }

// An arrival is a download that reaches the program's memory when the stream has ended.
type arrival struct{ dst, staged []byte }

// deliver empties the buffer, whose copies have all ended.
func (t *staging) deliver(succeeded bool) {
	for i := 0; succeeded && i < len(t.arriving); i++ {
		copy(t.arriving[i].dst, t.arriving[i].staged)
	}
	clear(t.arriving)
	if t.arriving = t.arriving[:0]; t.base != 0 {
		t.free = raw.Bytes(t.base, stagingSize)
	}
}

// stage returns room in the buffer. If that is full, it waits for the stream's copies,
// but never for a kernel: behind one, it goes on in pageable memory.
func (s *stream) stage(size int) (room []byte, err error) {
	t := &s.transfer
	if len(t.free) < size && t.base != 0 && (s.hasKernel || s.exposed) {
		t.free = make([]byte, stagingSize)
		s.pageable(t.free)
	} else if len(t.free) < size {
		if t.base == 0 {
			t.base, err = s.AllocPinned(stagingSize)
		} else {
			err = cmp.Or(s.flushUploads(), s.drain())
		}
		if t.deliver(err == nil); err != nil {
			return nil, err
		}
	}
	room, t.free = t.free[:size], t.free[min((size+15)&^15, len(t.free)):]
	return room, nil
}

// pageable returns the address of memory that a copy of this batch may use.
func (s *stream) pageable(memory []byte) uintptr {
	s.postponed.active = true
	return s.pinned.bytes(memory)
}

func addressOf(pinned []byte) uintptr { return uintptr(unsafe.Pointer(&pinned[0])) }

func (s *stream) Upload(dst devices.Addr, src []byte) error {
	if len(src) > maxStaged {
		if err := s.flush(); err != nil {
			return err
		}
		return s.issue(cuMemcpyHtoDAsync, uintptr(dst), s.pageable(src), uintptr(len(src)))
	}
	room, err := s.roomFor(dst, len(src))
	copy(room, src)
	return err
}

func (s *stream) Fill(dst devices.Addr, value byte, size uint64) error {
	if s.freshSlab(dst, size) != nil {
		room, err := s.roomFor(dst, int(size))
		for i := range room {
			room[i] = value
		}
		return err
	}
	if err := s.flush(); err != nil || size == 0 {
		return err
	}
	return s.issue(cuMemsetD8Async, uintptr(dst), uintptr(value), uintptr(size))
}

// freshSlab returns the slab in whose fresh granules some bytes lie, or nil.
func (s *stream) freshSlab(at devices.Addr, size uint64) *slab {
	if slab := s.pool.slabOf(at, size); slab != nil && slab.holder.Load() == s && slab.granules(at, size)&^slab.fresh == 0 {
		return slab
	}
	return nil
}

// roomFor returns the staged bytes that the next flush will upload to dst.
func (s *stream) roomFor(dst devices.Addr, size int) (room []byte, err error) {
	t := &s.transfer
	if len(t.downloads) > 0 || len(t.uploads) == maxHeldBack {
		err = s.flush()
	}
	if err != nil || size == 0 {
		return nil, err
	}
	if slab := s.freshSlab(dst, uint64(size)); slab != nil {
		if slab.mirror == nil {
			if slab.mirror, err = s.stage(slabSize); err != nil {
				return nil, err
			}
			t.mirrored = append(t.mirrored, slab)
		}
		slab.dirty |= slab.granules(dst, uint64(size))
		return slab.mirror[dst-slab.base:][:size], nil
	}
	// A pointer that is attached lies within the upload of its struct.
	end := dst + devices.Addr(size)
	for _, earlier := range slices.Backward(t.uploads) {
		if earlier.device <= dst && end <= earlier.end() {
			return earlier.host[dst-earlier.device:][:size], nil
		} else if earlier.device < end && dst < earlier.end() {
			break
		}
	}
	if room, err = s.stage(size); err == nil {
		t.uploads = append(t.uploads, piece{dst, room})
	}
	return room, err
}

func (s *stream) Download(dst []byte, src devices.Addr) error {
	if len(dst) > maxStaged {
		if err := s.flush(); err != nil {
			return err
		}
		return s.issue(cuMemcpyDtoHAsync, s.pageable(dst), uintptr(src), uintptr(len(dst)))
	}
	if len(dst) > 0 {
		s.transfer.downloads = append(s.transfer.downloads, piece{src, dst})
	}
	return s.flushUploads()
}

// flush issues the transfers that have been held back.
func (s *stream) flush() error { return cmp.Or(s.flushUploads(), s.flushDownloads()) }

func (s *stream) flushUploads() (err error) {
	t := &s.transfer
	for _, slab := range t.mirrored {
		// One copy runs on over all the granules whose contents nobody needs.
		for spare := slab.fresh | ^slab.used.Load(); slab.dirty != 0; {
			first := bits.TrailingZeros64(slab.dirty)
			reach := first + bits.TrailingZeros64(^(spare >> first))
			run := slab.dirty & (1<<reach - 1)
			t.uploads = append(t.uploads, piece{slab.base + devices.Addr(first*granule), slab.mirror[first*granule : bits.Len64(run)*granule]})
			slab.dirty &^= run
		}
		slab.fresh, slab.mirror = 0, nil
	}
	for _, p := range t.uploads {
		err = cmp.Or(err, s.issue(cuMemcpyHtoDAsync, uintptr(p.device), addressOf(p.host), uintptr(len(p.host))))
	}
	t.mirrored, t.uploads = t.mirrored[:0], t.uploads[:0]
	return err
}

// flushDownloads makes one copy from each slab. A copy must not span two of the
// driver's allocations, and only in a slab is that certain.
func (s *stream) flushDownloads() (err error) {
	t := &s.transfer
	slices.SortFunc(t.downloads, func(a, b piece) int { return cmp.Compare(a.device, b.device) })
	for rest := t.downloads; len(rest) > 0 && err == nil; {
		begin, end, n := rest[0].device, rest[0].end(), 1
		for ; n < len(rest) && s.pool.slabOf(begin, uint64(max(end, rest[n].end())-begin)) != nil; n++ {
			end = max(end, rest[n].end())
		}
		var room []byte
		if room, err = s.stage(int(end - begin)); err == nil {
			err = s.issue(cuMemcpyDtoHAsync, addressOf(room), uintptr(begin), uintptr(len(room)))
			for _, p := range rest[:n] {
				t.arriving = append(t.arriving, arrival{p.host, room[p.device-begin:]})
			}
		}
		rest = rest[n:]
	}
	clear(t.downloads)
	t.downloads = t.downloads[:0]
	return err
}
