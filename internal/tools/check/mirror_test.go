package check

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The model knows who wrote each cell last. Every write has a new value, so that comparing can tell.
func TestTheMirrorKnowsWhichSideIsNewer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cells := rapid.IntRange(1, 300).Draw(t, "cells")
		size := cells*cellSize - rapid.IntRange(0, cellSize-1).Draw(t, "short")
		host, device, writer, value := make([]byte, size), make([]byte, size), make([]string, cells), byte(0)
		m := New(Options{}).newMirror(uint64(size))
		m.sync(0, device, host)
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			first := rapid.IntRange(0, cells-1).Draw(t, "first")
			last := rapid.IntRange(first, cells-1).Draw(t, "last")
			begin, end := first*cellSize, min((last+1)*cellSize, size)
			who := rapid.SampledFrom([]string{"host", "device", "both"}).Draw(t, "who")
			value++
			for i := begin; i < end; i++ {
				if writer[i/cellSize] = who; who != "device" {
					host[i] = value
				}
				if who != "host" {
					device[i] = value
				}
			}
			switch who {
			case "host": // in two parts, as pages would cut it
				cut := rapid.IntRange(0, size).Draw(t, "cut")
				m.noteHostChanges(0, host[:cut], device, false)
				m.noteHostChanges(cut, host[cut:], device, false)
			case "device":
				m.noteDeviceChanges(device)
			default:
				m.sync(begin, device[begin:end], host[begin:end])
			}

			seen := make([]string, cells)
			m.staleCells(0, size, func(cell int) bool {
				seen[cell/cellSize] += "host"
				return true
			})
			m.newerCells(0, size, device, func(cell int, _ byte) bool {
				seen[cell/cellSize] += "device"
				return true
			})
			for cell, who := range writer {
				require.Equal(t, map[string]string{"host": "host", "device": "device"}[who], seen[cell], "cell %d", cell)
			}
		}
	})
}

func TestDifferingHasABitForEachByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell, other, want := rapid.Uint64().Draw(t, "cell"), uint64(0), rapid.Byte().Draw(t, "bytes")
		for i := range cellSize {
			other |= uint64(want>>i&1*rapid.ByteMin(1).Draw(t, "change")) << (8 * i)
		}
		require.Equal(t, want, differing(cell, cell^other))
	})
}
