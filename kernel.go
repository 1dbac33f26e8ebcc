package ferry

import (
	"context"
	"iter"

	"github.com/ferry/ferry/internal/engine"
)

// A Kernel is code that [Target] runs on a device.
type Kernel engine.Kernel

// Func returns a kernel for host devices that calls run once for each team.
//
// The function gets the device's copies of its arguments from [Arg], and should
// capture no host data. It must not keep an argument after it returns, or store a
// pointer to Go memory in one: the collector does not see device memory.
func Func(name string, run func(team *Team) error) *Kernel {
	if run == nil {
		return nil
	}
	return (*Kernel)(engine.Func(name, func(team *engine.Team) error { return run((*Team)(team)) }))
}

// A Team is one of the parallel runs of a Go kernel. Teams may run in any order,
// so they must not wait for one another.
type Team engine.Team

// Context returns the context of the kernel's operation. A long kernel should return once that is done.
func (t *Team) Context() context.Context { return (*engine.Team)(t).Context() }

// Index returns the team's number, from 0.
func (t *Team) Index() int { return (*engine.Team)(t).Index() }

// Count returns the number of teams.
func (t *Team) Count() int { return (*engine.Team)(t).Count() }

// Range is a parallel for: it yields this team's share of the numbers from 0 to
// n-1. The shares are contiguous and differ in size by one at most.
func (t *Team) Range(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		index, size, larger := t.Index(), n/t.Count(), n%t.Count()
		end := (index+1)*size + min(index+1, larger)
		for i := index*size + min(index, larger); i < end && n > 0; i++ {
			if !yield(i) {
				return
			}
		}
	}
}

// Arg returns a kernel's argument i. T must be the type that its Map gives to
// kernels; otherwise Arg panics, which fails the operation.
func Arg[T any](team *Team, i int) (arg T) { return engine.Arg[T]((*engine.Team)(team), i) }
