package raw

import "sync/atomic"

// A Word has one writer at a time, and any number of readers. Setting it takes no
// fence, as an atomic store would, and so orders nothing: a reader gets some recent value.
type Word struct{ value uint64 }

// Get returns the value.
func (w *Word) Get() uint64 { return atomic.LoadUint64(&w.value) }

// Set is for the writer.
//
//go:norace
func (w *Word) Set(value uint64) { w.value = value }

// Add is for the writer.
func (w *Word) Add(amount uint64) { w.Set(w.Get() + amount) }
