package gpumem

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
)

// maxHeldBack bounds the search for an upload that a later one can be written into.
const maxHeldBack = 64

// heldBack is the small transfers that wait to be merged. Only one direction waits at a time.
type heldBack struct {
	mirrored  []*slab
	uploads   []piece // from staged memory
	downloads []piece // to the program's memory
	arriving  []arrival
}

type piece struct {
	device devices.Addr
	host   []byte
}

func (p *piece) end() devices.Addr { return p.device + devices.Addr(len(p.host)) }

// An arrival is a download that reaches the program's memory when the batch has ended.
type arrival struct{ dst, staged []byte }

// Deliver ends the downloads so far, whose fetches have all ended. Staged memory is then free.
func (b *Batch) Deliver(succeeded bool) {
	t := &b.transfer
	for i := range t.arriving {
		if a := &t.arriving[i]; succeeded {
			copy(a.dst, a.staged)
		}
		t.arriving[i].dst, t.arriving[i].staged = nil, nil
	}
	t.arriving = t.arriving[:0]
}

// UploadSmall holds back an upload. It has read src when it returns.
func (b *Batch) UploadSmall(dst devices.Addr, src []byte) error {
	room, err := b.roomFor(dst, len(src))
	copy(room, src)
	return err
}

// FillIfFresh holds back a fill of a new small block as an upload, and reports whether it is one.
func (b *Batch) FillIfFresh(dst devices.Addr, value byte, size uint64) (isFresh bool, _ error) {
	if b.freshSlab(dst, size) == nil {
		return false, nil
	}
	room, err := b.roomFor(dst, int(size))
	for i := range room {
		room[i] = value
	}
	return true, err
}

// DownloadSmall holds back a download.
func (b *Batch) DownloadSmall(dst []byte, src devices.Addr) error {
	if len(dst) > 0 {
		p := raw.Extend(&b.transfer.downloads)
		p.device, p.host = src, dst
	}
	return b.FlushUploads()
}

// freshSlab returns the slab in whose fresh granules some bytes lie, or nil.
func (b *Batch) freshSlab(at devices.Addr, size uint64) *slab {
	if slab := b.slabOf(at, size); slab != nil && slab.holder.Load() == b && slab.granules(at, size)&^slab.fresh == 0 {
		return slab
	}
	return nil
}

// roomFor returns the staged bytes that the next Flush will upload to dst.
func (b *Batch) roomFor(dst devices.Addr, size int) (room []byte, err error) {
	t := &b.transfer
	if len(t.downloads) > 0 || len(t.uploads) == maxHeldBack {
		err = b.Flush()
	}
	if err != nil || size == 0 {
		return nil, err
	}
	if slab := b.freshSlab(dst, uint64(size)); slab != nil {
		if slab.mirror == nil {
			if slab.mirror, err = b.mover.Stage(slabSize); err != nil {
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
	if room, err = b.mover.Stage(size); err == nil {
		t.uploads = append(t.uploads, piece{dst, room})
	}
	return room, err
}

// Flush issues the transfers that have been held back.
func (b *Batch) Flush() error {
	if len(b.transfer.downloads) > 0 {
		return b.flushDownloads()
	}
	return b.FlushUploads()
}

// FlushUploads is Flush for one direction.
func (b *Batch) FlushUploads() error {
	if len(b.transfer.mirrored)+len(b.transfer.uploads) == 0 {
		return nil
	}
	return b.sendUploads()
}

func (b *Batch) sendUploads() (err error) {
	t := &b.transfer
	for _, slab := range t.mirrored {
		// One copy runs on over all the granules whose contents nobody needs.
		for spare := slab.fresh | ^slab.used.Load(); slab.dirty != 0; {
			first := bits.TrailingZeros64(slab.dirty)
			reach := first + bits.TrailingZeros64(^(spare >> first))
			run := slab.dirty & (1<<reach - 1)
			p := raw.Extend(&t.uploads)
			p.device, p.host = slab.base+devices.Addr(first*granule), slab.mirror[first*granule:bits.Len64(run)*granule]
			slab.dirty &^= run
		}
		slab.fresh, slab.mirror = 0, nil
	}
	for _, p := range t.uploads {
		if err == nil {
			err = b.mover.Send(p.device, p.host)
		}
	}
	t.mirrored, t.uploads = t.mirrored[:0], t.uploads[:0]
	return err
}

// flushDownloads makes one copy from each slab. A copy must not span two of the
// driver's allocations, and only in a slab is that certain.
func (b *Batch) flushDownloads() (err error) {
	t := &b.transfer
	if len(t.downloads) > 1 {
		slices.SortFunc(t.downloads, func(x, y piece) int { return cmp.Compare(x.device, y.device) })
	}
	for rest := t.downloads; len(rest) > 0 && err == nil; {
		begin, end, n := rest[0].device, rest[0].end(), 1
		for ; n < len(rest) && b.slabOf(begin, uint64(max(end, rest[n].end())-begin)) != nil; n++ {
			end = max(end, rest[n].end())
		}
		var room []byte
		if room, err = b.mover.Stage(int(end - begin)); err == nil {
			err = b.mover.Fetch(room, begin)
			for i := range n {
				a := raw.Extend(&t.arriving)
				a.dst, a.staged = rest[i].host, room[rest[i].device-begin:]
			}
		}
		rest = rest[n:]
	}
	clear(t.downloads)
	t.downloads = t.downloads[:0]
	return err
}
