package profile

import (
	"hash/crc32"
	"sync"
)

// A fingerprint stands for some bytes. Its sums are CRCs, which processors compute at over twice the speed of package maphash.
type fingerprint struct {
	depth         depth
	sample, whole uint32
}

// depth is how much of the bytes a fingerprint covers.
type depth uint8

const (
	unread depth = iota
	sampled
	whole
)

// A sample has one piece, a cache line long, from each stretch of the bytes, and the last piece.
const pieceSize, stretchSize = 64, 16 << 10

// A batch of pieces is gathered before it is summed, so that their cache misses overlap.
type batch [64 * pieceSize]byte

var batches = sync.Pool{New: func() any { return new(batch) }}

func fingerprintOf(bytes []byte, d depth) fingerprint {
	f := fingerprint{depth: d}
	if d == whole {
		f.whole = crc32.ChecksumIEEE(bytes)
	}
	if len(bytes) > stretchSize {
		f.sample = sumOfSample(bytes)
	}
	return f
}

func sumOfSample(bytes []byte) (sum uint32) {
	room := batches.Get().(*batch)
	defer batches.Put(room)
	pieces := room[:copy(room[:], bytes[len(bytes)-pieceSize:])]
	// The place within a stretch varies, or a matrix with rows of that size would show only its first columns.
	const stride = 157 * pieceSize // near the golden section of a stretch
	for begin, shift := 0, 0; begin+shift+pieceSize <= len(bytes); begin, shift = begin+stretchSize, (shift+stride)%stretchSize {
		if pieces = append(pieces, bytes[begin+shift:][:pieceSize]...); len(pieces) == len(room) {
			sum, pieces = crc32.Update(sum, crc32.IEEETable, pieces), pieces[:0]
		}
	}
	return crc32.Update(sum, crc32.IEEETable, pieces)
}

// A likeness is what two fingerprints say of their bytes.
type likeness uint8

const (
	different likeness = iota
	differentBeyondSample
	sameSample
	same
)

func (f fingerprint) compare(o fingerprint) likeness {
	switch {
	case f.depth == unread || o.depth == unread || f.sample != o.sample:
		return different
	case f.depth == sampled || o.depth == sampled:
		return sameSample
	case f.whole != o.whole:
		return differentBeyondSample
	}
	return same
}
