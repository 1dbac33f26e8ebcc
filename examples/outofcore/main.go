// Outofcore multiplies matrices on four devices, each of which may hold only a sixth
// of one of them. It says what each task reads and writes, and ferry does the rest.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
)

const (
	tileSize     = 32 // rows and columns
	tileBytes    = 8 * tileSize * tileSize
	tilesPerSide = 18
	budget       = tilesPerSide * tilesPerSide * tileBytes / 6

	// bytesIfMapped is the cost of sending three tiles to each task, and taking one back.
	bytesIfMapped uint64 = tilesPerSide * tilesPerSide * tilesPerSide * 4 * tileBytes
)

// A matrix is rows of square tiles.
type matrix [][][]float64

func main() {
	a, b, c := randomMatrix(), randomMatrix(), randomMatrix()
	want := product(a, b, c)
	moved, err := multiply(context.Background(), host.Drivers(), a, b, c)
	if err != nil {
		log.Fatal(err)
	} else if !mat.EqualApprox(c.dense(), want, 1e-9) {
		log.Fatal("the product differs from gonum's")
	}
	fmt.Printf("the product matches gonum's; %d MiB moved, which is %.2f of what mapping for each task moves\n",
		moved>>20, float64(moved)/float64(bytesIfMapped))
}

// multiply adds a×b to c, and returns the bytes that it has copied.
func multiply(ctx context.Context, drivers []devices.Driver, a, b, c matrix) (moved uint64, _ error) {
	rt, err := ferry.Open(&ferry.Options{Drivers: drivers, Budgets: slices.Repeat([]uint64{budget}, len(drivers))})
	if err != nil {
		return 0, err
	}
	inA, errA := register(rt, a)
	inB, errB := register(rt, b)
	inC, errC := register(rt, c)
	if err := errors.Join(errA, errB, errC); err != nil {
		return 0, errors.Join(err, rt.Close())
	}

	for i := range tilesPerSide {
		for j := range tilesPerSide {
			for k := range tilesPerSide {
				rt.Submit(ctx, ferry.Target(gemm, inC[i][j].ReadWrite(), inA[i][k].Read(), inB[k][j].Read()))
			}
		}
	}
	err = rt.Close() // waits for the tasks, and brings c home

	for _, s := range rt.Stats().Devices {
		moved += s.UploadedBytes + s.DownloadedBytes + s.PeerBytes
	}
	return moved, err
}

var gemm = ferry.Func("gemm", func(team *ferry.Team) error {
	tile := func(i int) blas64.General {
		return blas64.General{Rows: tileSize, Cols: tileSize, Stride: tileSize, Data: ferry.Arg[[]float64](team, i)}
	}
	blas64.Gemm(blas.NoTrans, blas.NoTrans, 1, tile(1), tile(2), 1, tile(0))
	return nil
})

func register(rt *ferry.Runtime, m matrix) ([][]*ferry.Handle, error) {
	handles := make([][]*ferry.Handle, len(m))
	for i, row := range m {
		for _, tile := range row {
			h, err := ferry.Register(rt, tile)
			if err != nil {
				return nil, err
			}
			handles[i] = append(handles[i], h)
		}
	}
	return handles, nil
}

func randomMatrix() matrix {
	m := make(matrix, tilesPerSide)
	for i := range m {
		for range tilesPerSide {
			tile := make([]float64, tileSize*tileSize)
			for e := range tile {
				tile[e] = rand.Float64()
			}
			m[i] = append(m[i], tile)
		}
	}
	return m
}

func (m matrix) dense() *mat.Dense {
	d := mat.NewDense(len(m)*tileSize, len(m)*tileSize, nil)
	d.Apply(func(i, j int, _ float64) float64 { return m[i/tileSize][j/tileSize][i%tileSize*tileSize+j%tileSize] }, d)
	return d
}

// product returns c + a×b.
func product(a, b, c matrix) *mat.Dense {
	var sum mat.Dense
	sum.Mul(a.dense(), b.dense())
	sum.Add(&sum, c.dense())
	return &sum
}
