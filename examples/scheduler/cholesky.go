package main

import (
	"errors"
	"fmt"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"

	"github.com/ferry/ferry"
)

// tileSize is the number of rows and of columns in a tile.
const tileSize = 96

// A tile is one square of the matrix's lower triangle. Dependences are given on
// its elements for the host's copy, and on copies[d] for that of device d.
type tile struct {
	elements []float64
	copies   []byte
	name     string
}

// A step is an operation with its device and its dependences.
type step struct {
	device *ferry.Device
	op     ferry.Op
	after  []ferry.Dependence
}

// A plan lists a factorization's steps in a sequential order. Each device owns
// some rows of tiles. Transfers are steps of their own, so they overlap kernels.
type plan struct {
	devices []*ferry.Device
	tiles   [][]*tile
	steps   []step
}

func planCholesky(devices []*ferry.Device, tiles [][]*tile) []step {
	p := &plan{devices: devices, tiles: tiles}
	for i, row := range tiles {
		for j, t := range row {
			t.copies, t.name = make([]byte, len(devices)), fmt.Sprintf("tile[%d][%d]", i, j)
			p.send(t, p.owner(i))
		}
	}
	for k := range tiles {
		p.compute(potrf, k, k)
		p.publish(k, k)
		for i := k + 1; i < len(tiles); i++ {
			p.compute(trsm, i, k, tiles[k][k])
			p.publish(i, k)
		}
		for i := k + 1; i < len(tiles); i++ {
			for j := k + 1; j <= i; j++ {
				p.compute(gemm, i, j, tiles[i][k], tiles[j][k])
			}
		}
		for i := k; i < len(tiles); i++ {
			p.drop(tiles[i][k])
		}
	}
	return p.steps
}

func (p *plan) owner(row int) int { return row % len(p.devices) }

func (p *plan) add(device int, op ferry.Op, after ...ferry.Dependence) {
	p.steps = append(p.steps, step{p.devices[device], op, after})
}

func (t *tile) as(mapType ferry.MapType) ferry.Map {
	return ferry.Slice(mapType, t.elements).Named(t.name)
}

func (p *plan) send(t *tile, device int) {
	p.add(device, ferry.Enter(t.as(ferry.To)), ferry.In(&t.elements[0]), ferry.Out(&t.copies[device]))
}

// compute runs a kernel on the device that owns tile (i, j), which it changes.
func (p *plan) compute(kernel *ferry.Kernel, i, j int, inputs ...*tile) {
	device, output := p.owner(i), p.tiles[i][j]
	args, after := []ferry.Map{output.as(ferry.Present)}, []ferry.Dependence{ferry.InOut(&output.copies[device])}
	for _, input := range inputs {
		args, after = append(args, input.as(ferry.Present)), append(after, ferry.In(&input.copies[device]))
	}
	p.add(device, ferry.Target(kernel, args...), after...)
}

// publish brings a finished tile to the host, and on to the owners of the rows below.
func (p *plan) publish(i, j int) {
	t, owner := p.tiles[i][j], p.owner(i)
	p.add(owner, ferry.Update(t.as(ferry.From)), ferry.In(&t.copies[owner]), ferry.Out(&t.elements[0]))
	for row := i + 1; row < min(i+len(p.devices), len(p.tiles)); row++ {
		p.send(t, p.owner(row))
	}
}

func (p *plan) drop(t *tile) {
	for device := range p.devices {
		p.add(device, ferry.Exit(t.as(ferry.Release)), ferry.Out(&t.copies[device]))
	}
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
