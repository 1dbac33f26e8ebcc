package offload

import (
	"fmt"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/actors"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/raw"
	"github.com/ferry/ferry/internal/testing/fakedevice"
)

// hostBytes returns the address of memory outside the Go heap.
func hostBytes(t *testing.T, size int) uint64 {
	pages, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(pages)) })
	return uint64(uintptr(unsafe.Pointer(&pages[0])))
}

type otherKind struct{ *fakedevice.Driver }

func (otherKind) Info() devices.Info { return devices.Info{Kind: "other"} }

func TestACopyWorksBetweenAnyTwoPlaces(t *testing.T) {
	// The runs are of an odd size, so some are cut at the end of the relay's buffer.
	const runs, size, stride = 5, RelaySize/2 + 3, RelaySize/2 + 8
	var thread Thread
	system, places := actors.NewSystem(nil), []*Device{nil}
	for number, driver := range []devices.Driver{host.New(0), host.New(1), &fakedevice.Driver{Forgetful: true}, otherKind{new(fakedevice.Driver)}} {
		d := NewDevice(system, driver, number)
		t.Cleanup(func() { assert.NoError(t, d.Close()) })
		places = append(places, d)
	}
	blockOn := func(d *Device) uint64 {
		if d == nil {
			return hostBytes(t, runs*stride)
		}
		block, err := thread.Alloc(d, DeviceMemory, runs*stride, false)
		require.NoError(t, err)
		return uint64(block)
	}
	move := func(c *Copy, dst, src *Device) {
		c.Dst, c.Src = dst, src
		require.NoError(t, thread.Copy(c))
	}
	var from, to []uint64
	pattern, got, want := blockOn(nil), blockOn(nil), make([]byte, 0, runs*size)
	for i, all := 0, raw.Bytes(pattern, runs*stride); i < len(all); i++ {
		if all[i] = byte(i % 251); i%stride < size {
			want = append(want, all[i])
		}
	}
	for i, d := range places {
		from, to = append(from, blockOn(d)), append(to, blockOn(d))
		move(OneRun(from[i], pattern, runs*stride), d, nil)
	}
	for i, dst := range places {
		for j, src := range places {
			move(OneRun(to[i], pattern+1, runs*size), dst, nil) // spoils the last result
			move(&Copy{Runs: runs, RunSize: size, At: func(run uint64) (_, _ uint64) { return to[i] + run*size, from[j] + run*stride }}, dst, src)
			move(OneRun(got, to[i], runs*size), nil, dst)
			require.True(t, slices.Equal(want, raw.Bytes(got, runs*size)), fmt.Sprint("from place ", j, " to place ", i))
		}
	}
}
