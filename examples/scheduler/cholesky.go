package main

import (
	"errors"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"

	"github.com/ferry/ferry"
)

// tileSize is the number of rows and of columns in a tile.
const tileSize = 96

// cholesky lists a factorization's tasks in a sequential order. Their maps are all that ferry needs to
// order them, place them and move the tiles. Those on the critical path have the higher priority.
func cholesky(tiles [][]*ferry.Handle) (tasks []ferry.Op) {
	for k := range tiles {
		tasks = append(tasks, ferry.Target(potrf, tiles[k][k].ReadWrite()).Priority(2))
		for i := k + 1; i < len(tiles); i++ {
			tasks = append(tasks, ferry.Target(trsm, tiles[i][k].ReadWrite(), tiles[k][k].Read()).Priority(1))
			for j := k + 1; j <= i; j++ {
				tasks = append(tasks, ferry.Target(gemm, tiles[i][j].ReadWrite(), tiles[i][k].Read(), tiles[j][k].Read()))
			}
		}
	}
	return append(tasks, ferry.Unregister(slices.Concat(tiles...)...))
}

func tileArg(team *ferry.Team, i int) blas64.General {
	return blas64.General{Rows: tileSize, Cols: tileSize, Stride: tileSize, Data: ferry.Arg[[]float64](team, i)}
}

var (
	potrf = ferry.Func("potrf", func(team *ferry.Team) error {
		a := blas64.Symmetric{Uplo: blas.Lower, N: tileSize, Stride: tileSize, Data: tileArg(team, 0).Data}
		if _, ok := lapack64.Potrf(a); !ok {
			return errNotPositiveDefinite
		}
		return nil
	})
	trsm = ferry.Func("trsm", func(team *ferry.Team) error {
		l := blas64.Triangular{Uplo: blas.Lower, Diag: blas.NonUnit, N: tileSize, Stride: tileSize, Data: tileArg(team, 1).Data}
		blas64.Trsm(blas.Right, blas.Trans, 1, l, tileArg(team, 0))
		return nil
	})
	gemm = ferry.Func("gemm", func(team *ferry.Team) error {
		c, a, b := tileArg(team, 0).Data, tileArg(team, 1).Data, tileArg(team, 2).Data
		// gonum's Gemm would start goroutines of its own, outside the scheduler.
		row := func(m []float64, i int) blas64.Vector {
			return blas64.Vector{N: tileSize, Inc: 1, Data: m[i*tileSize:]}
		}
		for i := range team.Range(tileSize * tileSize) {
			c[i] -= blas64.Dot(row(a, i/tileSize), row(b, i%tileSize))
		}
		return nil
	})
)

var errNotPositiveDefinite = errors.New("the matrix is not positive definite")
