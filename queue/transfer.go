package queue

import (
	"encoding/binary"
	"slices"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/shadow"
)

// A transfer is a copy, in either direction, that has shadow work to do.
//
// Stretches that hold shadowed words go through a staging buffer, where those
// words are put right. So neither side ever holds the other's pointer, not even
// for the length of the copy, as it does in LLVM's runtime.
type transfer struct {
	host     []byte
	device   devices.Addr
	mask     shadow.Mask
	toDevice bool
}

const (
	// Words further apart than this are staged separately: copying the bytes
	// between them twice would cost more than one more call of the driver.
	maxStagedGap = 16 << 10
	// A staged stretch stays in the second-level cache between its two copies.
	maxStretch = 128 << 10
)

// A stretch is a part of a transfer, from one shadowed word to another.
type stretch struct {
	host   []byte
	staged []byte
	offset uint64 // of host[0] in the mapped range
	words  []shadow.Word
}

type staging struct {
	buffer   []byte
	words    []shadow.Word
	restores []stretch // downloads that have yet to reach the host
}

// Upload issues a copy to the device that leaves attached pointers as they are.
func (l *Lane) Upload(dst devices.Addr, src []byte, mask shadow.Mask) {
	l.uploaded.Add(uint64(len(src)))
	switch {
	case mask.Affects(uint64(len(src))):
		l.split(&transfer{src, dst, mask, true})
	case l.copiesItself(src):
		copy(raw.Bytes(dst, uint64(len(src))), src)
	default:
		l.upload(dst, src)
	}
}

// Download issues a copy to the host that leaves the host's pointers as they
// are. It is complete only after Sync.
func (l *Lane) Download(dst []byte, src devices.Addr, mask shadow.Mask) {
	l.downloaded.Add(uint64(len(dst)))
	switch {
	case mask.Affects(uint64(len(dst))):
		l.split(&transfer{dst, src, mask, false})
	case l.copiesItself(dst):
		copy(dst, raw.Bytes(src, uint64(len(dst))))
	default:
		l.download(dst, src)
	}
}

func (l *Lane) copiesItself(host []byte) bool {
	return l.onHost != nil && len(host) <= maxOwnCopy && l.err == nil
}

// Deliver is Download from bytes that have already been fetched. It is complete at once.
func (l *Lane) Deliver(dst, fetched []byte, mask shadow.Mask) {
	if size := uint64(len(dst)); mask.Affects(size) {
		(&stretch{host: dst, staged: fetched, offset: mask.Start, words: slices.Collect(mask.Within(size))}).scatter()
	} else {
		copy(dst, fetched)
	}
}

// Store issues the writing of one word of device memory.
func (l *Lane) Store(dst devices.Addr, value uint64) {
	word := l.stage(shadow.WordSize)
	binary.NativeEndian.PutUint64(word, value)
	l.upload(dst, word)
	l.restoreIfImmediate()
}

// split cuts t into staged stretches and the plain bytes between them.
func (l *Lane) split(t *transfer) {
	size := uint64(len(t.host))
	var issued, begin, end, visited uint64 // the open stretch is t.host[begin:end]
	first := len(l.words)
	for w := range t.mask.Within(size) {
		at := max(w.Offset, t.mask.Start) - t.mask.Start
		if len(l.words) > first && at >= end && (at-end > maxStagedGap || at-begin > maxStretch) {
			l.issuePart(t, issued, begin, end, l.words[first:])
			issued, first = end, len(l.words)
		}
		if len(l.words) == first {
			begin = at
		}
		end = min(w.Offset+shadow.WordSize-t.mask.Start, size)
		l.words = append(l.words, w)
		visited++
	}
	if visited > 0 {
		l.shadowsVisited.Add(visited)
		l.issuePart(t, issued, begin, end, l.words[first:])
	}
	if end < size {
		l.issuePlain(t, end, size)
	}
}

func (l *Lane) issuePlain(t *transfer, begin, end uint64) {
	if t.toDevice {
		l.upload(t.device+devices.Addr(begin), t.host[begin:end])
	} else {
		l.download(t.host[begin:end], t.device+devices.Addr(begin))
	}
}

// issuePart copies t.host[plain:begin] directly and t.host[begin:end] staged.
func (l *Lane) issuePart(t *transfer, plain, begin, end uint64, words []shadow.Word) {
	if plain < begin {
		l.issuePlain(t, plain, begin)
	}
	var s stretch
	s.host, s.staged, s.offset, s.words = t.host[begin:end], l.stage(int(end-begin)), t.mask.Start+begin, words
	if t.toDevice {
		s.gather()
		l.upload(t.device+devices.Addr(begin), s.staged)
	} else {
		l.download(s.staged, t.device+devices.Addr(begin))
		l.restores = append(l.restores, s)
	}
	l.restoreIfImmediate()
}

// stage returns n bytes that stay valid until the next restore.
func (l *Lane) stage(n int) []byte {
	if len(l.buffer)+n > cap(l.buffer) {
		l.buffer = make([]byte, 0, max(n, min(2*cap(l.buffer), 2*maxStretch), 256))
	}
	l.buffer = l.buffer[:len(l.buffer)+n]
	return l.buffer[len(l.buffer)-n:]
}

func (l *Lane) restoreIfImmediate() {
	if l.immediate {
		l.restore()
	}
}

// restore moves finished downloads from staging to the host, around the host's
// pointers. After a failure the staged bytes mean nothing, and are dropped.
func (l *Lane) restore() {
	for i := range l.restores {
		if l.err == nil {
			l.restores[i].scatter()
		}
		l.restores[i] = stretch{}
	}
	l.buffer, l.words, l.restores = l.buffer[:0], l.words[:0], l.restores[:0]
}

// bounds returns the part of the stretch that w covers. Only the first and the
// last word can be cut short.
func (s *stretch) bounds(w shadow.Word) (begin, end uint64) {
	return max(w.Offset, s.offset) - s.offset, min(w.Offset+shadow.WordSize-s.offset, uint64(len(s.host)))
}

// gather fills the staging buffer with the host's bytes and the device's words.
func (s *stretch) gather() {
	copy(s.staged, s.host)
	var value [shadow.WordSize]byte
	for _, w := range s.words {
		begin, end := s.bounds(w)
		binary.NativeEndian.PutUint64(value[:], w.Device)
		copy(s.staged[begin:end], value[s.offset+begin-w.Offset:])
	}
}

// scatter copies what lies between the words to the host.
func (s *stretch) scatter() {
	var next uint64
	for _, w := range s.words {
		begin, end := s.bounds(w)
		if begin > next {
			copy(s.host[next:begin], s.staged[next:begin])
		}
		next = end
	}
	copy(s.host[next:], s.staged[next:])
}
