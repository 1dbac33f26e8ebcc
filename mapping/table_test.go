package mapping

import (
	"cmp"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/internal/testing/yield"
)

func insert(t *Table, r Range) (*Entry, bool) {
	return t.Insert(&Spec{Range: r, Base: r.Begin, Refs: Dynamic})
}

func remove(t *Table, e *Entry) {
	e.Release(Dynamic)
	t.Remove(e)
}

func sortedRanges(t *Table) (ranges []Range) {
	for e := range t.All() {
		ranges = append(ranges, e.Range())
	}
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Begin, b.Begin) })
	return ranges
}

// randomRange has 1 byte to 64 GiB and lies near a boundary of every level.
func randomRange(random *rand.Rand) Range {
	scale := random.UintN(37)
	begin := HostAddr(1<<54 - 1<<scale + random.Uint64N(2<<scale))
	return Range{begin, begin + 1 + HostAddr(random.Uint64N(1<<random.UintN(scale+1)))}
}

func newRandom(t *testing.T) *rand.Rand {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

// model is the table as a sorted slice.
type model []*Entry

func (m model) find(r Range) *Entry {
	if i := slices.IndexFunc(m, func(e *Entry) bool { return e.span.Overlaps(r) }); i >= 0 {
		return m[i]
	}
	return nil
}

func (m *model) add(e *Entry) {
	*m = append(*m, e)
	slices.SortFunc(*m, func(a, b *Entry) int { return cmp.Compare(a.span.Begin, b.span.Begin) })
}

func TestTableMatchesASortedSlice(t *testing.T) {
	random, table := newRandom(t), new(Table)
	var want model
	for range 20000 {
		r := randomRange(random)
		require.Same(t, want.find(Range{r.Begin, r.Begin + 1}), table.At(r.Begin))
		require.Same(t, want.find(r), table.Find(r))
		e, inserted := insert(table, r)
		require.Equal(t, want.find(r) == nil, inserted)
		require.True(t, e.Range().Overlaps(r))
		if inserted {
			want.add(e)
		} else if len(want) > 300 || random.IntN(4) == 0 {
			remove(table, e)
			want = slices.DeleteFunc(want, func(o *Entry) bool { return o == e })
		}
	}
	assert.Len(t, sortedRanges(table), len(want))
}

// Each goroutine adds its entries to the model after inserting them and takes
// them out before removing them, so the model holds only what is in the table.
func TestConcurrentInsertsNeverOverlapAndNeverGetLost(t *testing.T) {
	defer yield.SetHook(func(string) {
		if rand.IntN(3) == 0 {
			runtime.Gosched()
		}
	})()
	var (
		table   Table
		mu      sync.Mutex
		held    model
		workers sync.WaitGroup
		stop    atomic.Bool
	)
	swept := make(chan struct{})
	go func() {
		for !stop.Load() {
			table.root.sweep(rootShift)
			runtime.Gosched()
		}
		close(swept)
	}()
	for range 8 {
		random := newRandom(t)
		workers.Go(func() {
			for range 3000 {
				r := randomRange(random)
				e, inserted := insert(&table, r)
				if !assert.True(t, e.Range().Overlaps(r)) || !inserted {
					continue
				}
				mu.Lock()
				assert.Nil(t, held.find(r), "two entries overlap")
				held.add(e)
				mu.Unlock()

				runtime.Gosched()
				assert.Same(t, e, table.At(r.Begin+HostAddr(random.Uint64N(r.Size()))), "an entry was lost")

				mu.Lock()
				held = slices.DeleteFunc(held, func(o *Entry) bool { return o == e })
				mu.Unlock()
				remove(&table, e)
			}
		})
	}
	workers.Wait()
	stop.Store(true)
	<-swept
	assert.Empty(t, sortedRanges(&table))
}

func TestOfRacingOverlappingInsertsExactlyOneWins(t *testing.T) {
	defer yield.SetHook(func(string) { runtime.Gosched() })()
	const middle = 1<<40 + 100
	for range 500 {
		var table Table
		var winners atomic.Int32
		var racers sync.WaitGroup
		for _, reach := range []HostAddr{1, 1, 300, 1 << 16, 1 << 30} {
			racers.Go(func() {
				if _, inserted := insert(&table, Range{middle - reach, middle + reach}); inserted {
					winners.Add(1)
				}
			})
		}
		racers.Wait()
		require.EqualValues(t, 1, winners.Load())
	}
}

func TestAnEmptyRangeMatchesFromTheBaseOfASection(t *testing.T) {
	var table Table
	e, _ := table.Insert(&Spec{Range: Range{0x9000, 0x9100}, Base: 0x1000, Refs: Dynamic})
	at := func(a HostAddr) *Entry { return table.Find(Range{a, a}) }
	assert.Nil(t, at(0xfff))
	assert.Same(t, e, at(0x1000))
	assert.Same(t, e, at(0x90ff))
	assert.Nil(t, at(0x9100), "one past the end")
	assert.Nil(t, table.At(0x1000), "a plain lookup needs a mapped byte")
	assert.Nil(t, at(^HostAddr(0)))

	insert(&table, Range{0x5000, 0x5001})
	assert.Nil(t, at(0x1000), "only the next entry above can match")
}

func TestTheIndexDoesNotGrowAsAddressesMoveOn(t *testing.T) {
	var table Table
	kept, _ := insert(&table, Range{64, 128})
	for i := HostAddr(1); i <= 100000; i++ {
		e, _ := insert(&table, Range{i << 30, i<<30 + 8})
		remove(&table, e)
	}
	assert.Less(t, countNodes(&table.root, rootShift), 2*minSweepInterval)
	assert.Same(t, kept, table.At(100))
}

func countNodes(n *node, shift uint) int {
	count := 1
	for i := range n.children {
		if shift > leafShift {
			if child := n.children[i].Load(); child != nil {
				count += countNodes(child, shift-fanoutShift)
			}
		}
	}
	return count
}

func TestAnEntryFillsOneCacheLine(t *testing.T) {
	assert.EqualValues(t, 64, unsafe.Sizeof(Entry{}))
}

func BenchmarkTable(b *testing.B) {
	for _, shape := range []struct {
		name         string
		size, stride HostAddr
	}{{"dense", 32, 32}, {"pages", 4096, 4096}, {"sparse", 64, 1 << 20}, {"large", 1 << 26, 1 << 27}} {
		const count = 100000
		var table Table
		nth := func(i int) Range {
			begin := 1<<46 + 16 + HostAddr(i)*shape.stride
			return Range{begin, begin + shape.size}
		}
		for i := range count {
			insert(&table, nth(i))
		}
		b.Run(shape.name+"/lookup", func(b *testing.B) {
			for b.Loop() {
				table.At(nth(rand.IntN(count)).End - 1)
			}
		})
		b.Run(shape.name+"/churn", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				r := nth(rand.IntN(count))
				remove(&table, table.At(r.Begin))
				insert(&table, r)
			}
		})
	}
}
