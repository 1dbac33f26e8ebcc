package probe

import (
	"sync"

	"github.com/puzpuzpuz/xsync/v3"
)

// A Mutex is a sync.Mutex whose waits and holds are traced.
type Mutex struct {
	mu   sync.Mutex
	held Span
	name string
}

// Lock locks m. The name says what it guards.
func (m *Mutex) Lock(name string) {
	wait := Begin()
	m.mu.Lock()
	wait.End(LockWait, name)
	m.held, m.name = Begin(), name
}

// Unlock unlocks m.
func (m *Mutex) Unlock() {
	m.held.End(LockHold, m.name)
	m.mu.Unlock()
}

// A Registry is a concurrent map. Reading it is lock-free. A write locks one bucket, and is traced.
type Registry[K comparable, V any] struct {
	entries *xsync.MapOf[K, V]
	name    string
}

// NewRegistry returns an empty registry.
func NewRegistry[K comparable, V any](name string) Registry[K, V] {
	return Registry[K, V]{xsync.NewMapOf[K, V](), name}
}

// Load returns a key's value.
func (r Registry[K, V]) Load(key K) (V, bool) { return r.entries.Load(key) }

// Range calls visit for each entry, until that returns false.
func (r Registry[K, V]) Range(visit func(K, V) bool) { r.entries.Range(visit) }

// Size returns the number of entries.
func (r Registry[K, V]) Size() int { return r.entries.Size() }

// Store sets a key's value.
func (r Registry[K, V]) Store(key K, value V) {
	defer Begin().End(RegistryWrite, r.name)
	r.entries.Store(key, value)
}

// LoadOrStore returns a key's value and true, or sets it and returns false.
func (r Registry[K, V]) LoadOrStore(key K, value V) (V, bool) {
	defer Begin().End(RegistryWrite, r.name)
	return r.entries.LoadOrStore(key, value)
}

// Delete removes a key, and returns its value and whether it had one.
func (r Registry[K, V]) Delete(key K) (V, bool) {
	defer Begin().End(RegistryWrite, r.name)
	return r.entries.LoadAndDelete(key)
}

// Clear removes every key.
func (r Registry[K, V]) Clear() {
	defer Begin().End(RegistryWrite, r.name)
	r.entries.Clear()
}
