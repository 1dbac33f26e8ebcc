package mapping

import (
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testing/yield"
)

func TestThePackageHasNoMutex(t *testing.T) {
	files, err := filepath.Glob("*.go")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, name := range files {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		require.NoError(t, err)
		for _, imported := range file.Imports {
			assert.NotEqual(t, `"sync"`, imported.Path.Value, name)
			assert.NotContains(t, imported.Path.Value, "xsync", "%s: its writers lock", name)
		}
	}
}

// One goroutine is frozen at each yield point of each operation in turn. Another
// then does every kind of operation on the same entry, shards and nodes.
func TestAFrozenOperationStopsNoOther(t *testing.T) {
	if !yield.Enabled {
		t.Skip("needs the yield points of -race or -tags ferry_yield")
	}
	const at = 1 << 40
	small, large, resident := Range{at + 64, at + 128}, Range{at + 32, at + 1<<20}, Range{at, at + 16}
	far := Range{at << 1, at<<1 + 8}
	victims := map[string]func(*Table, *Entry){
		"insert small":          func(table *Table, _ *Entry) { insert(table, small) },
		"insert large":          func(table *Table, _ *Entry) { insert(table, large) },
		"insert into new nodes": func(table *Table, _ *Entry) { insert(table, Range{at << 2, at<<2 + 8}) },
		"find":                  func(table *Table, _ *Entry) { table.Find(Range{at - 8, at + 8}) },
		"sweep":                 func(table *Table, _ *Entry) { table.root.sweep(rootShift) },
		"insert and remove": func(table *Table, _ *Entry) {
			if e, inserted := insert(table, small); inserted {
				remove(table, e)
			}
		},
		"retain and release": func(_ *Table, e *Entry) {
			_, _ = e.Retain(Dynamic)
			e.Release(Dynamic)
		},
	}
	for name, victim := range victims {
		points := 0
		for frozen := true; frozen; points++ {
			table := new(Table)
			e, _ := insert(table, resident)
			emptied, _ := insert(table, far)
			remove(table, emptied)

			frozen = whileFrozen(t, points, func() { victim(table, e) }, func() {
				assert.Same(t, e, table.At(at+8))
				_, err := e.Retain(Dynamic)
				assert.NoError(t, err)
				assert.False(t, e.Release(Dynamic).Last)
				for _, r := range []Range{small, large, {at + 48, at + 256}, far, {at << 2, at<<2 + 8}} {
					other, inserted := insert(table, r)
					assert.NotNil(t, table.Find(r))
					if inserted {
						remove(table, other)
					}
				}
				table.root.sweep(rootShift)
				insert(table, far)
			})
			ranges := sortedRanges(table)
			for i := 1; i < len(ranges); i++ {
				require.False(t, ranges[i-1].Overlaps(ranges[i]), "%s, point %d", name, points)
			}
			require.Equal(t, 1, e.State().Dynamic(), "%s, point %d", name, points)
			require.Equal(t, frozen, slices.Contains(ranges, far), "%s, point %d", name, points)
		}
		assert.Greater(t, points, 1, "%s has no yield point", name)
	}
}

// whileFrozen runs others while victim stands at its nth yield point, and then
// lets victim end. It returns false if victim has no such point.
func whileFrozen(t *testing.T, n int, victim, others func()) bool {
	var seen atomic.Int32
	frozen, thaw, victimDone, othersDone := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})
	defer yield.SetHook(func(string) {
		if int(seen.Add(1)) == n+1 {
			close(frozen)
			<-thaw
		}
	})()
	go func() { victim(); close(victimDone) }()
	select {
	case <-victimDone:
		return false
	case <-frozen:
	}
	go func() { others(); close(othersDone) }()
	select {
	case <-othersDone:
	case <-time.After(time.Minute):
		t.Fatalf("an operation waits for one that is frozen at yield point %d", n)
	}
	close(thaw)
	<-victimDone
	return true
}
