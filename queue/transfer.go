package queue

import (
	"encoding/binary"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/shadow"
)

// A Transfer is a copy between host and device, in either direction.
//
// Stretches that hold shadowed words go through a staging buffer, where those
// words are put right. So neither side ever holds the other's pointer, not even
// for the length of the copy, as it does in LLVM's runtime.
type Transfer struct {
	Host   []byte
	Device devices.Addr
	Mask   shadow.Mask
	Offset uint64 // of Host[0] in the mapped range that Mask describes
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
func (l *Lane) Upload(t Transfer) {
	l.uploaded.Add(uint64(len(t.Host)))
	if t.Mask.Affects(uint64(len(t.Host))) {
		l.split(&t, true)
	} else {
		l.upload(t.Device, t.Host)
	}
}

// Download issues a copy to the host that leaves the host's pointers as they
// are. It is complete only after Sync.
func (l *Lane) Download(t Transfer) {
	l.downloaded.Add(uint64(len(t.Host)))
	if t.Mask.Affects(uint64(len(t.Host))) {
		l.split(&t, false)
	} else {
		l.download(t.Host, t.Device)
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
func (l *Lane) split(t *Transfer, toDevice bool) {
	size := uint64(len(t.Host))
	var issued, begin, end, visited uint64 // the open stretch is t.Host[begin:end]
	first := len(l.words)
	for w := range t.Mask.Within(t.Offset, t.Offset+size) {
		at := max(w.Offset, t.Offset) - t.Offset
		if len(l.words) > first && at >= end && (at-end > maxStagedGap || at-begin > maxStretch) {
			l.issuePart(t, toDevice, issued, begin, end, l.words[first:])
			issued, first = end, len(l.words)
		}
		if len(l.words) == first {
			begin = at
		}
		end = min(w.Offset+shadow.WordSize-t.Offset, size)
		l.words = append(l.words, w)
		visited++
	}
	if visited > 0 {
		l.shadowsVisited.Add(visited)
		l.issuePart(t, toDevice, issued, begin, end, l.words[first:])
	}
	l.issuePart(t, toDevice, end, size, size, nil)
}

// issuePart copies t.Host[plain:begin] directly and t.Host[begin:end] staged.
func (l *Lane) issuePart(t *Transfer, toDevice bool, plain, begin, end uint64, words []shadow.Word) {
	s := stretch{host: t.Host[begin:end], staged: l.stage(int(end - begin)), offset: t.Offset + begin, words: words}
	if toDevice {
		l.upload(t.Device+devices.Addr(plain), t.Host[plain:begin])
		s.gather()
		l.upload(t.Device+devices.Addr(begin), s.staged)
	} else {
		l.download(t.Host[plain:begin], t.Device+devices.Addr(plain))
		l.download(s.staged, t.Device+devices.Addr(begin))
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
}
