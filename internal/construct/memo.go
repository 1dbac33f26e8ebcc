package construct

import (
	"unsafe"

	"github.com/ferry/ferry/internal/loan"
	"github.com/ferry/ferry/mapping"
)

// A Memo is what one thread remembers from construct to construct, on all devices. It lets them borrow present
// entries, revive the ones that they map again and again, and find both without a search.
// Nothing in it is trusted: each use of an entry checks its range and its state.
type Memo struct {
	ledger *loan.Ledger
	known  [1 << knownBits]knownEntry // by address

	mapped [1 << mappedBits][2]uint32 // fingerprints of the ranges that were lately made, to tell one that repeats
	dice   uint32
	kept   []knownEntry // a ring
	oldest int

	spares [8]*mapping.Entry // the last entries that regions made, whose memory may serve again
}

type knownEntry struct {
	table *mapping.Table
	entry *mapping.Entry
}

// A memo takes 6 KiB. Each kept entry takes 128 bytes, and may keep nodes of the table.
const (
	knownBits, mappedBits = 8, 8
	maxKeptEntries        = 2 << mappedBits
)

// noMemo serves the constructs that have none. It has no ledger, and is never written.
var noMemo Memo

// NewMemo returns a memo, or nil if the process has as many as it may. Constructs work without one.
func NewMemo() *Memo {
	if ledger := loan.Take(); ledger != nil {
		return &Memo{ledger: ledger}
	}
	return nil
}

// Close gives up what m keeps. m may be nil.
func (m *Memo) Close() {
	if m != nil {
		for _, k := range m.kept {
			k.table.Forget(k.entry)
		}
		m.ledger.GiveBack()
	}
}

const golden = 0x9e3779b97f4a7c15

func (m *Memo) slot(table *mapping.Table, a mapping.HostAddr) *knownEntry {
	return &m.known[(uint64(a)^uint64(uintptr(unsafe.Pointer(table))))*golden>>(64-knownBits)]
}

// recall returns the entry that was last remembered for key if that holds a, in whatever state, or nil.
func (m *Memo) recall(table *mapping.Table, key, a mapping.HostAddr) *mapping.Entry {
	if k := m.slot(table, key); k.table == table && k.entry.Range().Begin <= a && a < k.entry.Range().End {
		return k.entry
	}
	return nil
}

func (m *Memo) remember(table *mapping.Table, key mapping.HostAddr, e *mapping.Entry) {
	k := m.slot(table, key)
	k.table, k.entry = table, e
}

// keepIfRepeated is told of each entry that a search has inserted. Keeping every one would
// fill the table with ranges that never return, and slow the inserts of those beside them.
func (m *Memo) keepIfRepeated(table *mapping.Table, e *mapping.Entry) {
	r := e.Range()
	hash := ((uint64(r.Begin)^uint64(uintptr(unsafe.Pointer(table))))*golden + r.Size()) * golden
	pair, fingerprint := &m.mapped[hash>>(64-mappedBits)], uint32(hash>>24)
	if pair[0] != fingerprint && pair[1] != fingerprint {
		// Any fixed order would let three ranges that share a pair push one another out for ever.
		m.dice = m.dice*1664525 + 1013904223
		pair[m.dice>>31] = fingerprint
		return
	}
	if m.remember(table, r.Begin, e); !e.Keep() {
		return
	}
	if len(m.kept) < maxKeptEntries {
		m.kept = append(m.kept, knownEntry{table, e})
		return
	}
	old := &m.kept[m.oldest]
	old.table.Forget(old.entry)
	*old, m.oldest = knownEntry{table, e}, (m.oldest+1)%maxKeptEntries
}
