package share

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReachesComeApartAfterTheirOwnersHaveChangedParts(t *testing.T) {
	var board Board
	board.Open(true)
	claims := []*Claim{{Owner: unsafe.Pointer(new(int))}, {Owner: unsafe.Pointer(new(int))}}
	update := func(shift int) {
		for i, c := range claims {
			c.Begin = uint64(100 + (i+shift)%2*100)
			c.End = c.Begin + 50
			require.True(t, board.Enter(c))
		}
		for _, c := range claims {
			c.Leave()
		}
	}
	update(1)
	for range 3000 {
		update(0)
	}
	first, second := claims[0].seat, claims[1].seat
	assert.LessOrEqual(t, first.reachTo.Get(), second.reachFrom.Get())
}
