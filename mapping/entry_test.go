package mapping

import (
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/loan"
)

func newEntry(refs Refs) *Entry {
	e, _ := new(Table).Insert(&Spec{Range: Range{64, 128}, Base: 64, Refs: refs})
	e.Reach(Ready)
	return e
}

func TestExactlyOneRacingReleaseIsTheLast(t *testing.T) {
	for range 200 {
		e := newEntry(Dynamic | Pin)
		var last, retired atomic.Int32
		release := func() {
			released := e.Release(Dynamic | Pin)
			if released.Last {
				last.Add(1)
			}
			if released.State.Retired() {
				retired.Add(1)
			}
		}
		var racers sync.WaitGroup
		for range 6 {
			racers.Go(func() {
				if _, err := e.Retain(Dynamic | Pin); err == nil {
					release()
				}
			})
		}
		racers.Go(release)
		racers.Wait()
		require.EqualValues(t, 1, last.Load())
		require.EqualValues(t, 1, retired.Load())
	}
}

func TestAFullCountRefusesRatherThanSpillsOver(t *testing.T) {
	for _, full := range []Refs{AllDynamic, maxHold * Hold, Dynamic | maxPins*Pin} {
		e := newEntry(full)
		before := e.State()
		_, err := e.Retain(Dynamic | Hold | Pin)
		require.ErrorIs(t, err, ErrOverflow)
		assert.Equal(t, before, e.State())
	}
}

func TestLoansAreCountedBeforeThatCouldOverflow(t *testing.T) {
	e, ledger := newEntry(2*Dynamic), loan.Take()
	defer ledger.GiveBack()
	ledger.Begin()
	require.True(t, e.LendTo(ledger))
	ledger.Note(0, unsafe.Pointer(e))
	require.True(t, ledger.Open(1, uint8(Dynamic)))
	pins := 0
	for _, err := e.Retain(Pin); err == nil; _, err = e.Retain(Pin) {
		pins++
	}
	assert.Equal(t, maxPins-1, pins)
	require.False(t, ledger.Close())
	ledger.Settle(func(unsafe.Pointer) { e.Release(Dynamic | Pin) })
	assert.Equal(t, 2, e.State().Dynamic())
}

func TestADrainingEntryTakesNoNewReferenceAndWakesItsWaiters(t *testing.T) {
	e := newEntry(Dynamic | Pin)
	require.True(t, e.Drain(Dynamic|Pin).Last)
	_, err := e.Retain(Dynamic)
	require.ErrorIs(t, err, ErrLeaving)

	changed := e.Changed(Draining)
	done, _ := changed.Poll()
	require.False(t, done)
	assert.True(t, e.Finish().Retired())
	require.NoError(t, changed.Wait())
}

func TestBlocksKeepTheHostsAlignment(t *testing.T) {
	for _, c := range []struct {
		name         string
		base         HostAddr
		r            Range
		size, offset uint64
	}{
		{"a byte at an odd address", 0x1003, Range{0x1003, 0x1004}, 16, 3},
		{"an int on a cache line", 0x1040, Range{0x1040, 0x1044}, 64, 0},
		{"a page-aligned struct", 0x7000, Range{0x7000, 0x8000}, 4096, 0},
		{"a member of a struct aligned to 256", 0x1100, Range{0x11c8, 0x11d0}, 256, 0xc8},
		{"a section below its pointer", 0x1020, Range{0x1008, 0x1020}, 32, 8},
	} {
		size, offset := Block(c.base, c.r)
		assert.Equal(t, [2]uint64{c.size, c.offset}, [2]uint64{size, offset}, c.name)
	}
}
