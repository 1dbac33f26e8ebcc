package check

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
)

// Copies tell which side of a mapping is the newer, byte by byte.
//
// A byte is newer on the device if it differs from both OnDevice and OnHost. Nothing records that as it happens:
// the host's pages stay closed, and the bytes are compared when the host touches them.
// A byte is stale if it has its bit in Stale, and the device has not changed its cell since. A cell is
// eight bytes, because a new double may keep half of its old bits.
//
// To write the value that a byte had changes nothing that a comparison shows. So wherever a write may have gone
// unseen, suspicion is dropped: there are no false alarms at the price of some missed mistakes, which are counted.
type Copies struct {
	OnDevice []byte // the device's bytes when they were last copied, or the host last changed its own
	OnHost   []byte // the host's bytes when the checker last looked
	Stale    []byte // a byte for each cell, with a bit for each of its bytes
}

const cellSize = 8

// A mirror is the Copies of a block that has a side on the host.
type mirror struct {
	Copies
	storage    []byte
	isBlank    bool // the copies are yet to be filled
	mayBeStale bool
}

func (c *Checker) newMirror(size uint64) *mirror {
	cells := (size + cellSize - 1) / cellSize
	m := &mirror{storage: c.spares.take(2*cells*cellSize + cells), isBlank: true}
	m.OnDevice, m.OnHost, m.Stale = m.storage[:size], m.storage[cells*cellSize:][:size], m.storage[2*cells*cellSize:]
	clear(m.Stale)
	return m
}

// cellAt reads a cell, of which the last may be short.
func cellAt(memory []byte, offset int) uint64 {
	if offset+cellSize <= len(memory) {
		return binary.LittleEndian.Uint64(memory[offset:])
	}
	var cell [cellSize]byte
	copy(cell[:], memory[offset:])
	return binary.LittleEndian.Uint64(cell[:])
}

// differing returns a bit for each byte in which two cells differ.
func differing(a, b uint64) byte {
	const low = 0x7f7f7f7f7f7f7f7f
	x := a ^ b
	return byte((x&low + low | x) &^ low >> 7 * 0x0102040810204080 >> 56)
}

func bitsOf(cell, begin, end int) byte {
	return byte(1<<min(end-cell, cellSize) - 1<<max(begin-cell, 0))
}

// sync notes that a transfer has made both sides current from an offset on.
func (m *mirror) sync(offset int, device, host []byte) {
	copy(m.OnDevice[offset:], device)
	copy(m.OnHost[offset:], host)
	for cell, end := offset&^(cellSize-1), offset+len(device); cell < end && len(device) < len(m.OnDevice); cell += cellSize {
		m.Stale[cell/cellSize] &^= bitsOf(cell, offset, end)
	}
	if len(device) == len(m.OnDevice) {
		clear(m.Stale)
		m.isBlank, m.mayBeStale = false, false
	}
}

func looksLikeAddress(cell uint64) bool { return cell >= 1<<32 && cell < 1<<47 }

// noteHostChanges marks what the host has changed in part of its bytes, which starts at an offset. Both sides of a
// declare target variable may be initialized apart, and so have pointers of their own.
func (m *mirror) noteHostChanges(offset int, host, device []byte, hasOwnPointers bool) {
	const stretch = 1024
	var cell [cellSize]byte
	for begin := offset; begin < offset+len(host); {
		end := min(begin+stretch-begin%stretch, offset+len(host))
		for at := begin &^ (cellSize - 1); at < end && (at > begin || !bytes.Equal(host[begin-offset:end-offset], m.OnHost[begin:end])); at += cellSize {
			first, last := max(at, begin), min(at+cellSize, end)
			before, onDevice := cellAt(m.OnHost, at), cellAt(device, at)
			binary.LittleEndian.PutUint64(cell[:], before)
			copy(cell[first-at:], host[first-offset:last-offset])
			if now := binary.LittleEndian.Uint64(cell[:]); now != before {
				stale := m.Stale[at/cellSize]
				if onDevice != cellAt(m.OnDevice, at) {
					stale = 0
				}
				if stale = (stale | differing(now, before)) & differing(now, onDevice); hasOwnPointers && looksLikeAddress(now) && looksLikeAddress(onDevice) {
					stale = 0
				}
				m.Stale[at/cellSize], m.mayBeStale = stale, m.mayBeStale || stale != 0
				copy(m.OnHost[first:last], cell[first-at:])
				copy(m.OnDevice[at:min(at+cellSize, len(device))], device[at:])
			}
		}
		begin = end
	}
}

var noCells [512]byte

// staleCells calls do with the offset of each cell between two offsets that has a stale byte, until that returns false.
func (m *mirror) staleCells(begin, end int, do func(cell int) bool) {
	for first, last := begin/cellSize, (end+cellSize-1)/cellSize; first < last; first += len(noCells) {
		marks := m.Stale[first:min(first+len(noCells), last)]
		if bytes.Equal(marks, noCells[:len(marks)]) {
			continue
		}
		for i, mark := range marks {
			if mark != 0 && !do((first+i)*cellSize) {
				return
			}
		}
	}
}

// firstStale returns the offset of a byte between two others, or -1.
func (m *mirror) firstStale(begin, end int) (offset int) {
	offset = -1
	m.staleCells(begin, end, func(cell int) bool {
		offset = cell + bits.TrailingZeros8(m.Stale[cell/cellSize])
		return false
	})
	return offset
}

// dropEqualMarks keeps the marks that the watcher has set for the host's writes only where the two sides differ.
func (m *mirror) dropEqualMarks(begin, end int, device []byte, keepsAll bool) {
	m.staleCells(begin, end, func(cell int) bool {
		if m.mayBeStale = true; !keepsAll {
			m.Stale[cell/cellSize] &= differing(cellAt(m.OnHost, cell), cellAt(device, cell))
		}
		return true
	})
}

// noteDeviceChanges takes the marks from the cells that a kernel has changed.
func (m *mirror) noteDeviceChanges(device []byte) {
	if !m.mayBeStale {
		return
	}
	m.mayBeStale = false
	m.staleCells(0, len(device), func(cell int) bool {
		if cellAt(device, cell) != cellAt(m.OnDevice, cell) {
			m.Stale[cell/cellSize] = 0
		} else {
			m.mayBeStale = true
		}
		return true
	})
}

func (m *mirror) forgetStale() {
	clear(m.Stale)
	m.mayBeStale = false
}

var seed = maphash.MakeSeed()

// staleSignature is the same for the same stale bytes, and 0 for none.
func (m *mirror) staleSignature() uint64 {
	if m == nil || !m.mayBeStale || m.firstStale(0, len(m.OnDevice)) < 0 {
		return 0
	}
	return maphash.Bytes(seed, m.Stale) | 1
}

// newerCells calls do for each cell between two offsets with bytes that are newer on the device, until that returns false.
func (m *mirror) newerCells(begin, end int, device []byte, do func(cell int, newer byte) bool) {
	const stretch = 1024
	for first := begin &^ (cellSize - 1); first < end; first += stretch {
		last := min(first+stretch, end)
		if bytes.Equal(device[first:last], m.OnDevice[first:last]) {
			continue
		}
		for cell := first; cell < last; cell += cellSize {
			now := cellAt(device, cell)
			newer := differing(now, cellAt(m.OnDevice, cell)) & differing(now, cellAt(m.OnHost, cell)) & bitsOf(cell, begin, end)
			if newer != 0 && !do(cell, newer) {
				return
			}
		}
	}
}

// spares holds large buffers that are not in use. New ones would cost a fault for each page.
type spares struct {
	bySize map[uint64][][]byte
	bytes  uint64
}

const smallestSpare, mostSpareBytes = 32 << 10, 512 << 20

// take returns a buffer with any contents.
func (s *spares) take(size uint64) []byte {
	list := s.bySize[size]
	if len(list) == 0 {
		return make([]byte, size)
	}
	buffer := list[len(list)-1]
	list[len(list)-1] = nil
	s.bySize[size], s.bytes = list[:len(list)-1], s.bytes-size
	return buffer
}

func (s *spares) give(buffer []byte) {
	size := uint64(len(buffer))
	if size < smallestSpare || size > mostSpareBytes {
		return
	} else if s.bySize == nil || s.bytes+size > mostSpareBytes {
		*s = spares{bySize: map[uint64][][]byte{}}
	}
	s.bySize[size], s.bytes = append(s.bySize[size], buffer), s.bytes+size
}
