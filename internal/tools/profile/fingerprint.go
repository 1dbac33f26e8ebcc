package profile

import "hash/crc32"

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

// A sample has one piece from each stretch of the bytes, and the last piece.
const pieceSize, stretchSize = 256, 16 << 10

func fingerprintOf(bytes []byte, d depth) fingerprint {
	f := fingerprint{depth: d}
	if d == whole {
		f.whole = crc32.ChecksumIEEE(bytes)
	}
	if len(bytes) <= stretchSize {
		return f
	}
	// The place within a stretch varies, or a matrix with rows of that size would show only its first columns.
	for begin, shift := 0, 0; begin+shift+pieceSize <= len(bytes); begin, shift = begin+stretchSize, (shift+39*pieceSize)%stretchSize {
		f.sample = crc32.Update(f.sample, crc32.IEEETable, bytes[begin+shift:][:pieceSize])
	}
	f.sample = crc32.Update(f.sample, crc32.IEEETable, bytes[len(bytes)-pieceSize:])
	return f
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
