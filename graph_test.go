package ferry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/testing/fakedevice"
)

// A randomGraph submits random tasks, and then holds what they saw against running them one after another.
// Devices 0 and 1 are peers, 2 is a host device without peers, and 3 and 4 are asynchronous.
type randomGraph struct {
	*rand.Rand
	rt      *Runtime
	meters  []*metered
	values  [][]uint64
	handles []*Handle
	tasks   []randomTask
	seenAt  map[error]int // the number of the first task that was submitted after a failure had been seen
}

type randomTask struct {
	data   []int // it changes the first, unless it only reads
	access MapType
	ending ending
	cancel context.CancelFunc // may be nil
	done   *Future
	// isPrefetch says that it has no function. Otherwise that notes its run, and what it has read.
	isPrefetch, hasRun bool
	sum                uint64
}

type ending int

const (
	succeeds ending = iota
	failsAtOnce
	failsAfterWriting
	panicsAfterWriting
	exitsAfterWriting
)

const graphData, deepData, graphTasks, firstFake = 14, 3, 300, 3

type deepValue struct{ Words []uint64 }

func TestRandomGraphsMatchASequentialModel(t *testing.T) {
	first, graphs := rand.Uint64()>>1, uint64(40)
	if seed, err := strconv.ParseUint(os.Getenv("FERRY_SEED"), 10, 64); err == nil {
		first, graphs = seed, 1
	}
	for seed := first; seed < first+graphs; seed++ {
		t.Run(fmt.Sprint("FERRY_SEED=", seed), func(t *testing.T) {
			g := newRandomGraph(t, seed)
			for i := range g.tasks {
				g.submit(t.Context(), i)
				g.meddle(t.Context(), i)
			}
			_ = g.rt.Wait(t.Context()) // replay judges each task's error
			require.NoError(t, g.rt.Run(t.Context(), Unregister(g.handles...)))
			require.Equal(t, g.replay(t), g.values)
			g.requireNoLeak(t)
		})
	}
}

func lengthOf(datum int) int { return 16 * (1 + datum%4) }

func newRandomGraph(t *testing.T, seed uint64) *randomGraph {
	g := &randomGraph{Rand: rand.New(rand.NewPCG(seed, 0)), tasks: make([]randomTask, graphTasks), seenAt: map[error]int{}}
	options := &Options{Drivers: host.Drivers()[:2], MaxQueued: []int{0, 0, 4, 40}[g.IntN(4)]}
	const largestTask = 3 * (8*64 + 64)
	for device := range 5 {
		budget := largestTask + g.Uint64N(2*largestTask)
		if device > 1 {
			inner := host.New(device)
			if device >= firstFake {
				inner = fakeRunner{&fakedevice.Driver{Forgetful: true}, g.runOnFake}
			}
			g.meters = append(g.meters, newMetered(inner, int64(budget)))
			options.Drivers = append(options.Drivers, g.meters[device-2])
		}
		options.Budgets = append(options.Budgets, budget*uint64(min(g.IntN(4), 1))) // some learn their limit from the driver
	}
	g.rt = open(t, options)
	for i := range graphData {
		g.values = append(g.values, make([]uint64, lengthOf(i)))
		h, err := RegisterPointer(g.rt, &deepValue{g.values[i]})
		if require.NoError(t, err); i >= deepData {
			require.NoError(t, g.rt.Run(t.Context(), Unregister(h)))
			h = registered(t, g.rt, g.values[i])
		}
		g.handles = append(g.handles, h)
	}
	for i, m := range g.meters {
		if options.Budgets[i+2] > 0 {
			t.Cleanup(func() { require.Zero(t, m.refusals.Load(), "device %d went beyond its budget", i+2) })
		}
	}
	return g
}

func (g *randomGraph) submit(ctx context.Context, number int) {
	task, device := &g.tasks[number], g.IntN(7)
	for range 1 + g.IntN(3) {
		task.data = append(task.data, g.IntN(graphData))
	}
	kind, isOnFake := g.IntN(10), device == firstFake || device == firstFake+1
	if task.access, task.isPrefetch = []MapType{To, From, ToFrom, ToFrom}[g.IntN(4)], kind == 0; task.isPrefetch {
		task.access = To
	} else if g.IntN(25) == 0 {
		// What a failed task has stored counts only if it has read the data, on the host's processors.
		if task.ending = failsAtOnce; task.access == From {
			task.access = ToFrom
		} else if !isOnFake {
			task.ending += ending(g.IntN(4))
		}
	}
	if g.IntN(20) == 0 {
		ctx, task.cancel = context.WithCancel(ctx)
	}
	var maps []Map
	var handles []*Handle
	for _, datum := range task.data {
		maps, handles = append(maps, g.handles[datum].Read()), append(handles, g.handles[datum])
	}
	maps[0] = map[MapType]Map{To: maps[0], From: handles[0].Write(), ToFrom: handles[0].ReadWrite()}[task.access]

	var op Op
	switch {
	case task.isPrefetch:
		op = Prefetch(handles...)
	case kind == 1:
		op = Acquire(func(context.Context) error {
			return task.run(number, func(i int) []uint64 { return g.values[task.data[i]] })
		}, maps...)
	case isOnFake:
		op = Target(fakeKernel, append(maps, Value(number))...)
	default:
		op = Target(Func("random", func(team *Team) error {
			return task.run(number, func(i int) []uint64 {
				if task.data[i] < deepData {
					return Arg[*deepValue](team, i).Words
				}
				return Arg[[]uint64](team, i)
			})
		}), maps...)
	}
	if op = op.Priority(g.IntN(3)); device < len(g.rt.Devices()) {
		task.done = g.rt.Device(device).Submit(ctx, op)
	} else {
		task.done = g.rt.Submit(ctx, op)
	}
}

var fakeKernel = NewImage(nil).Kernel("random")

func (g *randomGraph) runOnFake(args []uint64, words func(uint64, int) []uint64) error {
	number := int(args[len(args)-1])
	task := &g.tasks[number]
	return task.run(number, func(i int) []uint64 {
		if task.data[i] < deepData {
			return words(words(args[i], 1)[0], lengthOf(task.data[i]))
		}
		return words(args[i], lengthOf(task.data[i]))
	})
}

func (task *randomTask) run(number int, arg func(int) []uint64) error {
	task.hasRun, task.sum = true, task.compute(number, arg)
	switch task.ending {
	case succeeds:
		return nil
	case panicsAfterWriting:
		panic(errTest)
	case exitsAfterWriting:
		runtime.Goexit()
	}
	return errTest
}

func (task *randomTask) compute(number int, arg func(int) []uint64) (sum uint64) {
	for i := range task.data {
		for j := 0; j < len(arg(i)) && (i > 0 || task.access != From); j++ {
			sum = sum*31 + arg(i)[j]
		}
	}
	for j := 0; j < len(arg(0)) && task.access != To && task.ending != failsAtOnce; j++ {
		arg(0)[j] = sum + uint64(number*j+1)
	}
	return sum
}

// meddle cancels recent tasks, and waits for some. Seeing their failures keeps those from spreading to all the rest.
func (g *randomGraph) meddle(ctx context.Context, last int) {
	if task := &g.tasks[max(last-g.IntN(3), 0)]; task.cancel != nil {
		task.cancel()
	}
	if task := &g.tasks[max(last-6, 0)]; task.cancel != nil || task.ending != succeeds || g.IntN(40) == 0 {
		if err := task.done.Wait(ctx); err != nil && g.seenAt[err] == 0 {
			g.seenAt[err] = last + 1
		}
	}
}

// replay checks each task's outcome, and returns the values that the data must have.
func (g *randomGraph) replay(t *testing.T) (values [][]uint64) {
	for i := range graphData {
		values = append(values, make([]uint64, lengthOf(i)))
	}
	var ofWriter [graphData]error
	var ofReaders [graphData][]error
	for number := range g.tasks {
		task := &g.tasks[number]
		_, err := task.done.Poll()
		var inherited []error
		for i, datum := range task.data {
			if inherited = append(inherited, ofWriter[datum]); i == 0 && task.access != To {
				inherited = append(inherited, ofReaders[datum]...)
			}
		}
		inherited = slices.DeleteFunc(inherited, func(err error) bool { return err == nil || g.seenAt[err] > 0 && g.seenAt[err] <= number })
		switch {
		case len(inherited) > 0:
			require.True(t, slices.Contains(inherited, err) && !task.hasRun, "task %d must be skipped: %v", number, err)
		case task.cancel != nil && errors.Is(err, context.Canceled):
			require.False(t, task.hasRun, "task %d", number)
		case task.isPrefetch:
			require.NoError(t, err, "task %d", number)
		default:
			require.True(t, task.hasRun && (err == nil) == (task.ending == succeeds), "task %d: %v", number, err)
			require.Equal(t, task.compute(number, func(i int) []uint64 { return values[task.data[i]] }), task.sum, "task %d has read a wrong value", number)
		}
		for i, datum := range task.data {
			if i == 0 && task.access != To {
				ofWriter[datum], ofReaders[datum] = err, nil
			} else {
				ofReaders[datum] = append(ofReaders[datum], err)
			}
		}
	}
	return values
}

func (g *randomGraph) requireNoLeak(t *testing.T) {
	stats := g.rt.Stats()
	require.Zero(t, stats.Unfinished)
	for i, s := range stats.Devices {
		require.Equal(t, []int{0, 0, 0}, []int{int(s.MemoryInUse), s.Load, s.Queued}, "device %d", i)
	}
	for _, m := range g.meters {
		require.Zero(t, m.used.Load())
	}
	var data []weak.Pointer[uint64]
	for _, value := range g.values {
		data = append(data, weak.Make(&value[0]))
	}
	g.values, g.handles = nil, nil
	requireCollected(t, data)
}

func requireCollected[T any](t *testing.T, data []weak.Pointer[T]) {
	t.Helper()
	eventually(t, func() bool {
		runtime.GC()
		return !slices.ContainsFunc(data, func(p weak.Pointer[T]) bool { return p.Value() != nil })
	})
}
