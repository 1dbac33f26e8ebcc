package queue_test

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/queue"
	"github.com/ferry/ferry/shadow"
)

func openLane(t *testing.T, driver devices.Driver) *queue.Lane {
	require.NoError(t, driver.Open())
	lane, err := queue.NewLane(driver)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, errors.Join(lane.Close(), driver.Close())) })
	return lane
}

func settle(lane *queue.Lane) error {
	for {
		wait, err := lane.Sync()
		if wait == nil {
			return err
		}
		_ = wait.Wait()
	}
}

// The attached words come in dense clusters with long gaps, some unaligned, and
// the transfers start and end anywhere, so every way of splitting one occurs.
func TestMaskedTransfersMoveAllButTheAttachedWords(t *testing.T) {
	const size = 600 << 10
	for _, driver := range []devices.Driver{host.New(0), new(fakedevice.Driver)} {
		lane, source := openLane(t, driver), rand.NewChaCha8([32]byte{})
		random := rand.New(source)
		block, err := lane.Alloc(size)
		require.NoError(t, err)
		for round := range 12 {
			hostBytes, deviceBytes, shielded := make([]byte, size), make([]byte, size), make([]bool, size)
			_, _ = source.Read(hostBytes)
			_, _ = source.Read(deviceBytes)
			attached := new(shadow.Set)
			for at := random.IntN(64); at+8 <= size; at += 8 + random.IntN([]int{1, 9, 200, 40 << 10}[random.IntN(2+round%3)]) {
				attached.Attach(shadow.Word{Offset: uint64(at), Device: binary.NativeEndian.Uint64(deviceBytes[at:])})
				copy(shielded[at:], slices.Repeat([]bool{true}, 8))
			}
			lane.Upload(block, deviceBytes, shadow.Mask{})
			require.NoError(t, settle(lane))

			begin := random.IntN(size / 2)
			end := begin + 8 + random.IntN(size/2-8)
			mask := shadow.Mask{Attached: attached, Start: uint64(begin)}
			from, want, got := hostBytes, deviceBytes, make([]byte, size)
			if round%2 == 0 {
				lane.Upload(block+devices.Addr(begin), hostBytes[begin:end], mask)
				lane.Download(got, block, shadow.Mask{})
			} else {
				from, want, got = deviceBytes, slices.Clone(hostBytes), hostBytes
				lane.Download(got[begin:end], block+devices.Addr(begin), mask)
			}
			require.NoError(t, settle(lane))
			for i := begin; i < end; i++ {
				if !shielded[i] {
					want[i] = from[i]
				}
			}
			require.True(t, slices.Equal(want, got), "%s, round %d", driver.Info().Name, round)
		}
	}
}

func TestAFailedDownloadLeavesTheHostAloneAndTheLaneUsable(t *testing.T) {
	failure := errors.New("bus error")
	driver := &fakedevice.Driver{Before: func(step fakedevice.Step) error {
		if step.Kind == "download" {
			return failure
		}
		return nil
	}}
	lane, attached := openLane(t, driver), new(shadow.Set)
	block, err := lane.Alloc(32)
	require.NoError(t, err)
	attached.Attach(shadow.Word{Offset: 0})
	attached.Attach(shadow.Word{Offset: 24})
	data := slices.Repeat([]byte{7}, 32)

	lane.Download(data, block, shadow.Mask{Attached: attached})
	require.ErrorIs(t, settle(lane), failure)
	assert.Equal(t, slices.Repeat([]byte{7}, 32), data)
	lane.Store(block, 1)
	require.NoError(t, settle(lane))
}
