package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices/host"
)

// One worker would deadlock at once if anything waited for a future on it.
func TestOneWorkerIsEnough(t *testing.T) {
	pool, a := startWorkers(1), randomMatrix(6*tileSize)
	defer pool.stop()
	tiles, err := factorize(pool, host.Drivers(), a)
	require.NoError(t, err)
	require.NoError(t, verify(a, tiles))

	tiles[5][2][7] += 1e-6
	require.Error(t, verify(a, tiles))
}

func TestAKernelsErrorEndsTheFactorization(t *testing.T) {
	pool, a := startWorkers(2), randomMatrix(4*tileSize)
	defer pool.stop()
	a.SetSym(200, 200, -1)
	_, err := factorize(pool, host.Drivers(), a)
	require.ErrorIs(t, err, errNotPositiveDefinite)
}
