// Scheduler factorizes a matrix by tiles on several devices, with ferry embedded
// in a work-stealing scheduler, and checks the result against gonum's.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/ferry/ferry"
	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
)

func main() {
	const tilesPerSide, workerCount = 10, 4
	pool := startWorkers(workerCount)
	a := randomMatrix(tilesPerSide * tileSize)
	tiles, err := factorize(pool, host.Drivers(), a)
	if pool.stop(); err == nil {
		err = verify(a, tiles)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("the %d x %[1]d factor matches gonum's; %d workers ran %d pieces of work and stole %d\n",
		a.SymmetricDim(), workerCount, pool.ran.Load(), pool.stolen.Load())
}

// factorize returns the tiles of a's Cholesky factor. Only its caller waits: the
// workers submit the tasks, run them, and hear of their ends through callbacks.
func factorize(pool *workers, drivers []devices.Driver, a *mat.SymDense) (_ [][][]float64, err error) {
	rt, err := ferry.Open(&ferry.Options{Drivers: drivers, Executor: pool.spawn, MaxQueued: 64})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, rt.Close()) }()

	tiles := cutIntoTiles(a)
	handles := make([][]*ferry.Handle, len(tiles))
	for i, row := range tiles {
		for _, tile := range row {
			h, err := ferry.Register(rt, tile)
			if err != nil {
				return nil, err
			}
			handles[i] = append(handles[i], h)
		}
	}
	f := &feeder{pool: pool, rt: rt, tasks: cholesky(handles), result: make(chan error, 1)}
	pool.spawn(f.feed)
	return tiles, <-f.result
}

// A feeder submits tasks until ferry's queue is full. Then it gives its worker
// up, and is spawned again when its oldest task has ended.
type feeder struct {
	pool      *workers
	rt        *ferry.Runtime
	tasks     []ferry.Op
	submitted []*ferry.Future
	oldest    int
	result    chan error
}

func (f *feeder) feed() {
	for _, task := range f.tasks[len(f.submitted):] {
		future, err := f.rt.TrySubmit(context.Background(), task)
		if errors.Is(err, ferry.ErrQueueFull) {
			f.oldest++
			f.submitted[f.oldest-1].OnDone(func(error) { f.pool.spawn(f.feed) })
			return
		} else if err != nil {
			f.result <- err
			return
		}
		f.submitted = append(f.submitted, future)
	}
	all := ferry.Join(f.submitted...)
	all.OnDone(func(error) {
		_, err := all.Poll() // which also marks the error as seen
		f.result <- err
	})
}

func randomMatrix(n int) *mat.SymDense {
	a := mat.NewSymDense(n, nil)
	for i := range n {
		for j := range i {
			a.SetSym(i, j, rand.Float64())
		}
		a.SetSym(i, i, float64(n)) // a dominant diagonal makes it positive definite
	}
	return a
}

// cutIntoTiles returns the squares of the lower triangle.
func cutIntoTiles(a *mat.SymDense) [][][]float64 {
	tiles := make([][][]float64, a.SymmetricDim()/tileSize)
	for i := range tiles {
		for j := range i + 1 {
			t := make([]float64, tileSize*tileSize)
			for e := range t {
				t[e] = a.At(i*tileSize+e/tileSize, j*tileSize+e%tileSize)
			}
			tiles[i] = append(tiles[i], t)
		}
	}
	return tiles
}

func verify(a *mat.SymDense, tiles [][][]float64) error {
	var reference mat.Cholesky
	if !reference.Factorize(a) {
		return errNotPositiveDefinite
	}
	var want mat.TriDense
	reference.LTo(&want)
	for i := range a.SymmetricDim() {
		for j := range i + 1 {
			got := tiles[i/tileSize][j/tileSize][i%tileSize*tileSize+j%tileSize]
			if !(math.Abs(got-want.At(i, j)) < 1e-10) { // NaN fails too
				return fmt.Errorf("element (%d, %d) is %g, and gonum has %g", i, j, got, want.At(i, j))
			}
		}
	}
	return nil
}
