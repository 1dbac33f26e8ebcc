package shadow

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAttachReportsChanges(t *testing.T) {
	var s Set
	assert.True(t, s.Attach(Word{8, 100}))
	assert.False(t, s.Attach(Word{8, 100}))
	assert.True(t, s.Attach(Word{8, 200}))
	assert.True(t, s.Attach(Word{0, 0}), "a null pointer is an attachment too")
	assert.Equal(t, 2, s.Len())
}

func TestWhichTransfersHaveShadowWork(t *testing.T) {
	attached := new(Set)
	attached.Attach(Word{0, 1})
	assert.False(t, Mask{}.Affects(1<<30))
	assert.False(t, Mask{Attached: attached}.Affects(WordSize-1))
	assert.True(t, Mask{Attached: attached}.Affects(WordSize))
	assert.True(t, Mask{Layout: &Layout{Stride: 8, Words: []uint64{0}}}.Affects(1), "half a Go pointer is as dangerous as a whole one")
}

func TestWithinMatchesAScan(t *testing.T) {
	const size = 1024
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 500 {
		mask, want := Mask{Attached: new(Set)}, map[uint64]uint64{}
		if round%2 == 1 {
			mask.Layout = &Layout{Stride: 40, Words: []uint64{8, 16, 32}, Skip: 8 * random.Uint64N(5)}
			for offset := uint64(0); offset < size; offset += WordSize {
				if slices.Contains(mask.Layout.Words, (offset+mask.Layout.Skip)%40) {
					want[offset] = 0
				}
			}
		}
		for range random.IntN(40) {
			w := Word{8 * random.Uint64N(size/8), random.Uint64()}
			mask.Attached.Attach(w)
			want[w.Offset] = w.Device
		}
		mask.Start = random.Uint64N(size)
		length := 1 + random.Uint64N(size-mask.Start)

		var expected []Word
		for _, offset := range slices.Sorted(maps.Keys(want)) {
			if offset+WordSize > mask.Start && offset < mask.Start+length {
				expected = append(expected, Word{offset, want[offset]})
			}
		}
		require.Equal(t, expected, slices.Collect(mask.Within(length)), "round %d", round)
	}
}
