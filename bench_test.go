package ferry

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

var addFirsts = Func("addFirsts", func(team *Team) error {
	Arg[[]int](team, 0)[0] += Arg[[]int](team, 1)[0]
	return nil
})

func BenchmarkRegionOverPresentData(b *testing.B) {
	d, ctx, x, y := open(b, nil).Device(0), b.Context(), make([]int, 64), []int{1}
	run(b, d, Enter(Slice(To, x), Slice(To, y)))
	b.ReportAllocs()
	for b.Loop() {
		if err := d.Run(ctx, Target(addFirsts, Slice(ToFrom, x), Slice(To, y))); err != nil {
			b.Fatal(err)
		}
	}
	run(b, d, Exit(Slice(From, x)))
	require.Equal(b, b.N, x[0])
}

// The tasks form 16 chains that all read one input. Held back, none can start
// until all are submitted, and the live memory is that of the whole graph.
func BenchmarkDependentTasks(b *testing.B) {
	for _, heldBack := range []bool{false, true} {
		for _, tasks := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprintf("heldBack=%v/tasks=%d", heldBack, tasks), func(b *testing.B) {
				var allocated, live uint64
				for b.Loop() {
					a, l := runChains(b, tasks, heldBack)
					allocated, live = allocated+a, live+l
				}
				total := float64(b.N * tasks)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/total, "ns/task")
				b.ReportMetric(float64(allocated)/total, "allocated-B/task")
				b.ReportMetric(float64(live)/total, "live-B/task")
			})
		}
	}
}

func memoryUse(b *testing.B) (allocated, live uint64) {
	b.StopTimer()
	defer b.StartTimer()
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc, stats.HeapAlloc
}

func runChains(b *testing.B, tasks int, heldBack bool) (allocated, live uint64) {
	const chains = 16
	options, one, sums := &Options{MaxQueued: 4096}, []int{1}, make([]int, chains)
	if heldBack {
		options.MaxQueued = 0
	}
	rt, err := Open(options)
	require.NoError(b, err)
	d, ctx := rt.Device(0), b.Context()
	run(b, d, Enter(Slice(To, sums), Slice(To, one)))
	gate, release := blocker()
	if d.Submit(ctx, gate, Out(&one[0])); !heldBack {
		release()
	}

	allocatedBefore, liveBefore := memoryUse(b)
	for i := range tasks {
		sum := sums[i%chains:][:1]
		d.Submit(ctx, Target(addFirsts, Slice(ToFrom, sum), Slice(To, one)), InOut(&sum[0]), In(&one[0]))
	}
	_, live = memoryUse(b)
	release()
	require.NoError(b, rt.Wait(ctx))
	allocated, _ = memoryUse(b)

	run(b, d, Exit(Slice(From, sums)))
	require.Equal(b, tasks/chains, sums[chains-1])
	require.NoError(b, rt.Close())
	return allocated - allocatedBefore, live - min(live, liveBefore)
}

func BenchmarkRegionOverARegisteredTree(b *testing.B) {
	for _, depth := range []int{1, 17} {
		b.Run(fmt.Sprint("nodes=", 1<<depth-1), func(b *testing.B) {
			rt, root := open(b, nil), grow(depth)
			h, err := RegisterPointer(rt, root)
			require.NoError(b, err)
			d, op := rt.Device(0), Target(with(func(root *branch) { root.Value++ }), h.ReadWrite())
			run(b, d, Prefetch(h))
			b.ReportAllocs()
			for b.Loop() {
				if err := d.Run(b.Context(), op); err != nil {
					b.Fatal(err)
				}
			}
			run(b, d, Unregister(h))
			require.Equal(b, b.N+1, root.Value)
		})
	}
}

// Each task writes one of 16 registered values, and reads three.
func BenchmarkTasksOverRegisteredData(b *testing.B) {
	rt, ctx, handles := open(b, &Options{MaxQueued: 4096}), b.Context(), make([]*Handle, 16)
	for i := range handles {
		handles[i] = registered(b, rt, []int{1})
	}
	d := rt.Device(0)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		d.Submit(ctx, Target(addFirsts, handles[i%16].ReadWrite(), handles[(i+7)%16].Read(), handles[(i+8)%16].Read(), handles[(i+9)%16].Read()))
	}
	require.NoError(b, rt.Wait(ctx))
}
