package check

import (
	"math"
	"time"
)

// cost allows for the system's part of each fault.
func (f Faults) cost() time.Duration { return f.Time * 3 / 2 }

// each is the cost of one. It is two signals and two changes of protection, which took 20 to 30 µs in a virtual machine.
func (f Faults) each() time.Duration {
	const usual, weight = 20 * time.Microsecond, 100
	return (f.cost() + weight*usual) / time.Duration(f.Count+weight)
}

// slowdown is how many times longer they have taken for waiting for a core.
func (f Faults) slowdown() float64 {
	const weight = time.Millisecond
	return float64(f.Time+weight) / float64(f.Work+weight)
}

// A budget bounds the time that following accesses adds to a run. It goes first to what has not been seen before.
type budget struct {
	isEndless bool
	began     time.Time
	comparing time.Duration
	following time.Duration // beyond the faults: the closing of pointees, and the cores that followed kernels left idle
	seen      map[situation]struct{}
}

// A situation is a variable's suspects, as one directive meets them.
type situation struct {
	at       place
	variable string
	what     suspects
	stale    uint64 // a signature
	pages    int
}

type suspects uint8

const (
	onDevice suspects = iota
	onHost
	guardZones
	pointees
)

// A share is what may be spent: so much, and so many times what the program has taken for itself.
type share struct {
	start time.Duration
	rate  float64
}

var (
	forNews      = share{2 * time.Second, 2}
	forRepeats   = share{time.Second / 2, 0.5}
	forComparing = share{time.Second, 3}
)

func (b *budget) spent(faults Faults) (following, own time.Duration) {
	following = b.following + faults.cost()
	return following, max(time.Since(b.began)-following-b.comparing, 0)
}

func (s share) of(own time.Duration, slowdown float64) time.Duration {
	return time.Duration(slowdown*float64(s.start) + s.rate*float64(own))
}

// credit returns the faults that a share has left. A busy machine leaves as many as a quiet one.
func (b *budget) credit(s share, faults Faults) int {
	if b.isEndless {
		return math.MaxInt / 2
	}
	following, own := b.spent(faults)
	return int(max(s.of(own, faults.slowdown())-following, 0) / faults.each())
}

func (b *budget) mayCompare(faults Faults) bool {
	_, own := b.spent(faults)
	return b.isEndless || b.comparing < forComparing.of(own, 1)
}

const maxSituations = 1 << 16

func (b *budget) isNew(s situation) bool {
	_, wasSeen := b.seen[s]
	if len(b.seen) == maxSituations {
		clear(b.seen)
	}
	b.seen[s] = struct{}{}
	return !wasSeen
}

// allow returns what is wanted, up to a part of what a share has left. So no variable takes all from the later ones.
func (c *Checker) allow(s share, wanted Allowance) Allowance {
	faults := c.Watcher.Faults()
	c.Watcher.LimitFaults(faults.Count + uint64(c.budget.credit(forNews, faults)))
	credit := c.budget.credit(s, faults)
	if c.Thorough {
		return Allowance{credit, credit, credit}
	}
	const parts = 8
	return Allowance{min(wanted.Steps, credit/parts), min(wanted.Touches, credit/parts), wanted.Writes}
}

func (c *Checker) shareFor(s situation) share {
	if c.budget.isNew(s) {
		return forNews
	}
	return forRepeats
}
