package check

import (
	"bytes"
	"cmp"
	"sync"

	"github.com/ferry/ferry/internal/tools/event"
	"github.com/ferry/ferry/internal/tools/findings"
)

// poisonWord is a NaN both as a float and as half of a double, and no valid address.
var poisonWord = [4]byte{0xad, 0xde, 0xf7, 0xff}

func poison(s Span) {
	memory := s.bytes()
	for i := range min(len(memory), 4) {
		memory[i] = poisonWord[(int(s.Begin)+i)%4]
	}
	for done := 4; done < len(memory); done *= 2 {
		copy(memory[done:], memory[:done])
	}
}

// firstUnpoisoned returns an address, or 0.
func firstUnpoisoned(s Span) uint64 {
	memory := s.bytes()
	for i, value := range memory {
		if value != poisonWord[(int(s.Begin)+i)%4] {
			return s.Begin + uint64(i)
		} else if i == 3 && bytes.Equal(memory[4:], memory[:len(memory)-4]) {
			break
		}
	}
	return 0
}

// isPassedOn reports whether the poison at an offset has come from elsewhere: the word had been filled, or it is
// the lower half of a NaN that arithmetic has made of poison.
func (b *block) isPassedOn(side []byte, offset uint64) bool {
	cell := cellAt(side, int(offset))
	return b.wasUploadedWhole || offset+cellSize <= b.data.size() && cell>>32&^(1<<31) == 0x7fffdead
}

// causeOfPoison returns the finding that explains poison in a block, or nil.
func (c *Checker) causeOfPoison(b *block, side []byte, offset uint64) *findings.Finding {
	if b.isPassedOn(side, offset) {
		return cmp.Or(b.poisonedBy, c.firstPoison)
	}
	return b.poisonedBy
}

func (c *Checker) findUnfilledRead(d lead, offset uint64) (root *findings.Finding) {
	b := d.of
	if from := b.unfilledFrom; from != nil && from.host.has(b.host.Begin+offset) {
		root = c.findUnfilledCopy(from, d.access, "a later kernel", b.host.Begin+offset-from.host.Begin)
	} else {
		d.kind, d.cause = findings.Uninitialized, c.causeOfPoison(b, b.bytes(), offset)
		if b.host.size() == 0 {
			d.repair = "fill the whole block first: omp_target_memcpy counts bytes, not elements"
		}
		root = c.find(d, "the kernel reads byte %d, which nothing has filled", offset)
	}
	c.firstPoison = cmp.Or(c.firstPoison, root)
	return root
}

const copyInFirst = "use map(tofrom:), or copy back only the section that kernels write: map(from:) replaces the whole"

func (c *Checker) findUnfilledCopy(b *block, access *event.Stack, reader string, offset uint64) *findings.Finding {
	d := lead{kind: findings.Uninitialized, at: b.copiedUnfilled, of: b, access: access, group: b.copiedUnfilled, repair: copyInFirst, cause: b.poisonedBy}
	if b.mirror != nil {
		d.cause = c.causeOfPoison(b, b.mirror.OnHost, offset)
	}
	return c.find(d, "device memory that nothing has filled, or a result of such, is copied over byte %d, which %s then reads", offset, reader)
}

// guardUnfilled closes the host's pages that have just been given poison.
func (c *Checker) guardUnfilled(b *block, host Span, at place) {
	if !b.isWatchedOnHost() || !b.isStrict {
		return
	}
	allow := sync.OnceFunc(func() { c.allowHost(b, at) })
	host.runs(func(page int) bool { return bytes.Contains(host.page(page).bytes(), poisonWord[:]) }, func(run Span) {
		b.hasUnfilledHost, b.copiedUnfilled = true, at
		b.watch.NoteUnfilledHost()
		allow()
		c.closeHost(b, run)
	})
}
