package drivertest

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
)

// A modelled block knows what it should hold: a byte, or unwritten.
type modelled struct {
	address devices.Addr
	want    []int16
}

const unwritten = -1

// A driver may merge and reorder the transfers of a batch, as long as nothing shows it.
func randomBatchesMatchAModel(t *testing.T, driver devices.Driver) {
	source := rand.NewChaCha8([32]byte{})
	random, queues := rand.New(source), []devices.Queue{NewQueue(t, driver), NewQueue(t, driver)}
	var blocks []modelled
	for round := range 150 {
		q := queues[random.IntN(2)]
		var checks []func()
		for range random.IntN([]int{10, 40, 400}[random.IntN(3)]) {
			if len(blocks) == 0 || random.IntN(6) == 0 {
				size := 1 + random.IntN([]int{64, 600, 5000, 5000, 400 << 10}[random.IntN(4+round%10/9)])
				address, err := q.Alloc(uint64(size))
				require.NoError(t, err)
				blocks = append(blocks, modelled{address, slices.Repeat([]int16{unwritten}, size)})
			}
			b := blocks[len(blocks)-1-random.IntN(1+random.IntN(len(blocks)))]
			begin := random.IntN(len(b.want))
			address, want := b.address+devices.Addr(begin), b.want[begin:][:1+random.IntN(len(b.want)-begin)]
			bytes := make([]byte, len(want))
			switch other := blocks[random.IntN(len(blocks))]; random.IntN(12) {
			case 0:
				require.NoError(t, q.Fill(address, byte(round), uint64(len(want))))
				copy(want, slices.Repeat([]int16{int16(byte(round))}, len(want)))
			case 1:
				if other.address != b.address {
					require.NoError(t, q.Copy(address, other.address, uint64(copy(want, other.want))))
				}
			case 2, 3, 4:
				require.NoError(t, q.Download(bytes, address))
				want := slices.Clone(want)
				checks = append(checks, func() { requireBytes(t, want, bytes, round) })
			default:
				_, _ = source.Read(bytes)
				require.NoError(t, q.Upload(address, bytes))
				for i, value := range bytes {
					want[i] = int16(value)
				}
			}
		}
		require.NoError(t, Finish(q))
		for _, check := range checks {
			check()
		}
		blocks = slices.DeleteFunc(blocks, func(b modelled) bool {
			freed := random.IntN(3) == 0
			if freed {
				q.Free(b.address, uint64(len(b.want)))
			}
			return freed
		})
	}
}

func requireBytes(t *testing.T, want []int16, got []byte, round int) {
	for i, value := range want {
		if value != unwritten && byte(value) != got[i] {
			require.Failf(t, "a wrong byte", "round %d, byte %d of %d: %d, not %d", round, i, len(want), got[i], value)
		}
	}
}
