package main

import (
	"sync"
	"sync/atomic"
)

// workers is a small work-stealing scheduler. Each worker takes the newest work
// from its own deque, and otherwise the oldest from another's.
type workers struct {
	deques []deque
	next   atomic.Uint64
	wake   chan struct{}
	ended  sync.WaitGroup

	ran, stolen atomic.Int64
}

type deque struct {
	mu   sync.Mutex
	work []func()
}

func startWorkers(n int) *workers {
	w := &workers{deques: make([]deque, n), wake: make(chan struct{}, n)}
	for self := range n {
		w.ended.Go(func() {
			for range w.wake {
				for work := w.take(self); work != nil; work = w.take(self) {
					work()
					w.ran.Add(1)
				}
			}
		})
	}
	return w
}

// spawn queues work and never waits, as ferry asks of an Executor.
func (w *workers) spawn(work func()) {
	d := &w.deques[w.next.Add(1)%uint64(len(w.deques))]
	d.mu.Lock()
	d.work = append(d.work, work)
	d.mu.Unlock()
	select {
	case w.wake <- struct{}{}:
	default: // every worker has a wake-up coming
	}
}

func (w *workers) take(self int) func() {
	for i := range w.deques {
		if work := w.deques[(self+i)%len(w.deques)].pop(i == 0); work != nil {
			if i > 0 {
				w.stolen.Add(1)
			}
			return work
		}
	}
	return nil
}

func (d *deque) pop(newest bool) (work func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch last := len(d.work) - 1; {
	case last < 0:
	case newest:
		work, d.work = d.work[last], d.work[:last]
	default:
		work, d.work = d.work[0], d.work[1:]
	}
	return work
}

func (w *workers) stop() {
	close(w.wake)
	w.ended.Wait()
}
