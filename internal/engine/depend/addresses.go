package depend

import (
	"runtime"
	"unsafe"
	"weak"

	"github.com/ferry/ferry/internal/trace/probe"
)

const stripeBits = 6

// A stripe has the histories of some addresses. It keeps no data alive: unfinished tasks do that.
type stripe struct {
	mu        probe.Mutex
	addresses map[uintptr]*address
	_         [24]byte // a cache line each
}

// An address is remembered while tasks use it, and afterwards only for a failure that has not been seen.
type address struct {
	history
	users int
	// If isWatched, the collector may free the data, and put something unrelated at its address.
	isWatched bool
	data      weak.Pointer[byte]
	cleanup   runtime.Cleanup
}

func (g *Graph) stripeOf(p unsafe.Pointer) *stripe {
	return &g.stripes[uint64(uintptr(p))*0x9e3779b97f4a7c15>>(64-stripeBits)]
}

// use counts one more task of p. The stripe is locked.
func (s *stripe) use(p unsafe.Pointer) *history {
	a := s.addresses[uintptr(p)]
	if a == nil || a.isFreed() {
		if a = new(address); s.addresses == nil {
			s.addresses = map[uintptr]*address{}
		}
		s.addresses[uintptr(p)] = a
	}
	a.users++
	return &a.history
}

func (a *address) isFreed() bool { return a.isWatched && a.users == 0 && a.data.Value() == nil }

// Remove is given the addresses of a task that has ended.
func (g *Graph) Remove(accesses []Access) {
	for i := range accesses {
		p := accesses[i].Address
		s := g.stripeOf(p)
		s.mu.Lock("dependences")
		a := s.addresses[uintptr(p)]
		if a.users--; !g.forgetIfSettled(s, uintptr(p), a) && a.users == 0 && !a.isWatched {
			s.watch(p, a)
		}
		s.mu.Unlock()
	}
}

func (g *Graph) forgetIfSettled(s *stripe, key uintptr, a *address) bool {
	if a.users > 0 || !g.isSettled(&a.history) {
		return false
	}
	a.cleanup.Stop()
	delete(s.addresses, key)
	return true
}

// watch forgets an address once its data has been collected.
func (s *stripe) watch(p unsafe.Pointer, a *address) {
	// For nil and for memory that is not Go's, AddCleanup panics where weak.Make would end the program.
	defer func() { _ = recover() }()
	a.cleanup = runtime.AddCleanup((*byte)(p), s.forgetIfFreed, uintptr(p))
	a.data, a.isWatched = weak.Make((*byte)(p)), true
}

func (s *stripe) forgetIfFreed(key uintptr) {
	s.mu.Lock("dependences")
	defer s.mu.Unlock()
	if a := s.addresses[key]; a != nil && a.isFreed() {
		delete(s.addresses, key)
	}
}

// Prune forgets the addresses whose failures have all been seen.
func (g *Graph) Prune() {
	g.eachStripe(func(s *stripe) {
		for key, a := range s.addresses {
			g.forgetIfSettled(s, key, a)
		}
	})
}

// Len returns the number of addresses that the graph remembers.
func (g *Graph) Len() (n int) {
	g.eachStripe(func(s *stripe) { n += len(s.addresses) })
	return n
}

func (g *Graph) eachStripe(visit func(*stripe)) {
	for i := range g.stripes {
		s := &g.stripes[i]
		s.mu.Lock("dependences")
		visit(s)
		s.mu.Unlock()
	}
}
