package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/bits"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/ferry/ferry/internal/tools/report/histogram"
)

// workerWord makes bench the worker of a Go workload.
const workerWord = "as-worker"

func goSides(w *workload) (sides []side) {
	self, _ := os.Executable()
	names := []string{ours}
	if w.isGraph() {
		names = append(names, placed, goroutines)
	}
	for _, t := range tables {
		if t.name != ours && !w.isAPI() && !w.isGraph() {
			names = append(names, t.name)
		}
	}
	for _, name := range names {
		sides = append(sides, side{name, []string{self, workerWord, name}, nil})
	}
	return sides
}

// A goWorkload is prepared, and can run on any number of threads.
type goWorkload struct {
	run     func(*thread)
	retries func() uint64 // nil but on ferry
}

// serve is the Go twin of openmp/sampling.h.
func serve(args []string) {
	var side, name string
	var s shape
	var device int
	_, err := fmt.Sscan(strings.Join(args, " "), &side, &name, &s.Table, &s.MinBytes, &s.MaxBytes, &s.Shared, &device)
	check(err == nil, "the arguments")
	var w goWorkload
	switch name {
	case "api", "api-present":
		w = apiWorkload(s, device, name == "api-present")
	case "graph-stencil":
		w = graphWorkload(side, stencil(), device)
	case "graph-tree":
		w = graphWorkload(side, binaryTree(), device)
	default:
		w = tableWorkload(side, name, s)
	}
	for {
		var count int
		var duration time.Duration
		if _, err := fmt.Scan(&count, &duration); err != nil {
			return
		}
		result := runThreads(w.run, count, duration)
		if w.retries != nil {
			fmt.Printf(retriesLine+"\n", w.retries())
		}
		check(json.NewEncoder(os.Stdout).Encode(result) == nil, "the output")
	}
}

func check(ok bool, what string) {
	if !ok {
		log.Fatal("wrong result: ", what)
	}
}

type thread struct {
	number, ops, unclocked int
	random                 rand.PCG
	ready                  *sync.WaitGroup
	duration               time.Duration
	began, timedFrom, last time.Time
	buckets                [1024]uint64
}

func runThreads(run func(*thread), count int, duration time.Duration) sample {
	var ready, all sync.WaitGroup
	ready.Add(count)
	threads := make([]thread, count)
	for i := range threads {
		t := &threads[i]
		t.number, t.ready, t.duration = i, &ready, duration
		t.random.Seed(uint64(i), 1)
		all.Go(func() { run(t) })
	}
	all.Wait()
	s, began, ended := sample{Latency: histogram.Histogram{}}, threads[0].began, threads[0].last
	for i := range threads {
		t := &threads[i]
		s.Ops += uint64(t.ops)
		began, ended = began.Add(min(t.began.Sub(began), 0)), ended.Add(max(t.last.Sub(ended), 0))
		for bucket, n := range t.buckets {
			if n > 0 {
				s.Latency[bucket] += n
			}
		}
	}
	s.Nanoseconds = uint64(ended.Sub(began))
	return s
}

// draw returns a number below bound.
func (t *thread) draw(bound uint64) uint64 {
	high, _ := bits.Mul64(t.random.Uint64(), bound)
	return high
}

func (t *thread) length(s *shape) uint64 { return s.MinBytes + t.draw(s.MaxBytes-s.MinBytes+1) }

func (t *thread) shares(s *shape) bool {
	return s.Shared > 0 && float64(t.draw(1<<20)) < s.Shared*(1<<20)
}

// more reports whether to make another operation, and times a random sample of them.
func (t *thread) more() bool {
	if t.ops == 0 {
		t.ready.Done()
		t.ready.Wait()
		t.began = time.Now()
	} else if t.unclocked < 0 {
		t.last = time.Now()
		t.buckets[histogram.Bucket(uint64(t.last.Sub(t.timedFrom)))]++
		if t.last.Sub(t.began) >= t.duration {
			return false
		}
		t.unclocked = int(t.draw(uint64(min(t.ops, 128))))
	}
	t.ops++
	if t.unclocked--; t.unclocked < 0 {
		t.timedFrom = time.Now()
	}
	return true
}
