package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
)

// A slowLink is a host device without peers, whose copies each take a while.
type slowLink struct{ devices.Driver }

type slowQueue struct{ devices.Queue }

const copyTime = 200 * time.Microsecond

func (d slowLink) NewQueue() (devices.Queue, error) {
	q, err := d.Driver.NewQueue()
	return slowQueue{q}, err
}

func (q slowQueue) Upload(dst devices.Addr, src []byte) error {
	time.Sleep(copyTime)
	return q.Queue.Upload(dst, src)
}

func (q slowQueue) Download(dst []byte, src devices.Addr) error {
	time.Sleep(copyTime)
	return q.Queue.Download(dst, src)
}

func TestTheProductIsRightAndMovesAtMostHalfTheBytes(t *testing.T) {
	slow := host.Drivers()
	for i := range slow {
		slow[i] = slowLink{slow[i]}
	}
	for name, drivers := range map[string][]devices.Driver{"fast": host.Drivers(), "slow": slow} {
		a, b, c := randomMatrix(), randomMatrix(), randomMatrix()
		want := product(a, b, c)
		moved, err := multiply(t.Context(), drivers, a, b, c)
		require.NoError(t, err, name)
		assert.True(t, mat.EqualApprox(c.dense(), want, 1e-9), name)
		assert.LessOrEqual(t, moved, bytesIfMapped/2, name)
		assert.GreaterOrEqual(t, moved, uint64(4*tilesPerSide*tilesPerSide*tileBytes), "%s: every tile must travel", name)
		t.Logf("%s: %.2f", name, float64(moved)/float64(bytesIfMapped))
	}
}
