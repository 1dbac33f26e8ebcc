package fakedevice

import "sync"

// A Gate holds up the steps that it selects. Its Before is a Driver's hook.
type Gate struct {
	selects func(Step) bool
	arrived chan Step

	mu   sync.Mutex
	shut chan struct{} // nil while the gate is open
}

// NewGate returns an open gate for the steps that selects accepts.
func NewGate(selects func(Step) bool) *Gate {
	return &Gate{selects: selects, arrived: make(chan Step, 1<<16)}
}

// Before waits while the gate is shut to step.
func (g *Gate) Before(step Step) error {
	g.mu.Lock()
	shut := g.shut
	g.mu.Unlock()
	if shut != nil && g.selects(step) {
		g.arrived <- step
		<-shut
	}
	return nil
}

// Shut makes later steps wait.
func (g *Gate) Shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut = make(chan struct{})
}

// Open lets the waiting steps and all later ones through.
func (g *Gate) Open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.shut != nil {
		close(g.shut)
		g.shut = nil
	}
}

// Arrival waits for the next step to reach the shut gate.
func (g *Gate) Arrival() Step { return <-g.arrived }
