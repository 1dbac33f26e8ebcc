// Package explore runs concurrent code under a scheduler that switches threads only at
// yield points, so that a test chooses the interleaving. One thread runs at a time.
package explore

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testing/yield"
)

// A Scenario sets up one execution. It returns the threads, and what to check after them.
type Scenario func(s *Scheduler) (threads []func(), check func() error)

// A Scheduler runs one execution.
type Scheduler struct {
	// Clock counts the steps so far.
	Clock int64

	pause   func(until func() bool) bool
	choose  func(options int, preempts bool) int
	choices []int
}

// Await pauses the running thread until a condition holds.
func (s *Scheduler) Await(condition func() bool) {
	if s.pause != nil {
		s.pause(condition)
	}
}

type thread struct {
	resume func() (func() bool, bool)
	pause  func(func() bool) bool
	until  func() bool // nil if it can run
}

// maxSteps turns a thread that spins on another into a failure.
const maxSteps = 20_000

func (s *Scheduler) run(scenario Scenario) error {
	bodies, check := scenario(s)
	var threads []*thread
	for _, body := range bodies {
		t := new(thread)
		// A thread that has not ended is left paused: the test fails anyway.
		t.resume, _ = iter.Pull(func(pause func(func() bool) bool) {
			t.pause, s.pause = pause, pause
			body()
		})
		threads = append(threads, t)
	}
	var runnable []*thread
	for current := (*thread)(nil); len(threads) > 0; s.Clock++ {
		runnable = runnable[:0]
		for _, t := range threads {
			if t.until == nil || t.until() {
				if runnable = append(runnable, t); t == current { // choice 0 is to go on
					runnable[0], runnable[len(runnable)-1] = t, runnable[0]
				}
			}
		}
		if len(runnable) == 0 || s.Clock == maxSteps {
			return fmt.Errorf("after %d steps, %d threads are left and %d can run", s.Clock, len(threads), len(runnable))
		}
		s.choices = append(s.choices, s.choose(len(runnable), runnable[0] == current))
		current = runnable[s.choices[len(s.choices)-1]]
		s.pause = current.pause
		var alive bool
		if current.until, alive = current.resume(); !alive {
			threads = slices.DeleteFunc(threads, func(t *thread) bool { return t == current })
		}
		s.pause = nil
	}
	return check()
}

// Seed returns FERRY_SEED or else a new seed, and prints it if the test fails.
func Seed(t testing.TB) uint64 {
	seed, err := strconv.ParseUint(os.Getenv("FERRY_SEED"), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("FERRY_SEED=%d replays this", seed)
		}
	})
	return seed
}

// All runs every interleaving of up to three preemptions, and then random ones with more.
// Under the race detector, which is slow and sees no race between threads that take turns, it stops at one.
func All(t *testing.T, scenario Scenario) {
	if !yield.Enabled {
		t.Skip("needs the yield points of -tags ferry_yield")
	}
	var s *Scheduler
	defer yield.SetHook(func(string) { s.Await(nil) })()
	execute := func(choose func(options int, preempts bool) int) {
		s = &Scheduler{choose: choose}
		if err := s.run(scenario); err != nil {
			require.NoError(t, err, "the choices were %v", s.choices)
		}
	}
	execute(func(int, bool) int { return 0 }) // later executions find the same caches

	bound, samples, count := 3, 2000, 0
	if yield.Racing {
		bound, samples = 1, 50
	}
	for path := []fork(nil); count == 0 || len(path) > 0; count++ {
		depth, preemptions := 0, 0
		execute(func(options int, preempts bool) int {
			if depth++; depth > len(path) {
				if preempts && preemptions == bound {
					options = 1
				}
				path = append(path, fork{0, options})
			}
			taken := min(path[depth-1].taken, options-1)
			if preempts && taken > 0 {
				preemptions++
			}
			return taken
		})
		for path = path[:depth]; len(path) > 0; path = path[:len(path)-1] {
			if last := &path[len(path)-1]; last.taken+1 < last.options {
				last.taken++
				break
			}
		}
	}
	random := rand.New(rand.NewPCG(Seed(t), 0))
	for range samples {
		stickiness := random.IntN(8)
		execute(func(options int, preempts bool) int {
			if preempts && random.IntN(stickiness+1) > 0 {
				return 0
			}
			return random.IntN(options)
		})
	}
	t.Logf("%d interleavings of up to %d preemptions, and %d random ones", count, bound, samples)
}

type fork struct{ taken, options int }
