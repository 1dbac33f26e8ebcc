package ferry

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
	"github.com/ferry/ferry/internal/testing/fakedevice"
)

const tileWords, tileBytes = 128, 1024

func openWithBudget(t *testing.T, tiles uint64) *Runtime {
	return open(t, &Options{Drivers: []devices.Driver{host.New(0)}, Budgets: []uint64{tiles * tileBytes}})
}

func registerTiles(t *testing.T, rt *Runtime, n int) (tiles [][]int, handles []*Handle) {
	for i := range n {
		tiles = append(tiles, make([]int, tileWords))
		handles = append(handles, registered(t, rt, tiles[i]))
	}
	return tiles, handles
}

func TestTheLeastRecentlyUsedIsEvictedAndWrittenBackIfItMustBe(t *testing.T) {
	rt := openWithBudget(t, 2)
	d := rt.Device(0)
	tiles, h := registerTiles(t, rt, 3)
	run(t, d, Target(increment, h[0].ReadWrite()), Target(noKernel, h[1].Read()), Target(noKernel, h[0].Read()), Target(noKernel, h[2].Read()))
	assert.Equal(t, [][]int{{0}, {-1}, {-1, 0}}, [][]int{validity(h[0]), validity(h[1]), validity(h[2])})
	assert.Zero(t, d.Stats().DownloadedBytes)

	run(t, d, Prefetch(h[1]))
	assert.Equal(t, []int{-1}, validity(h[0]))
	assert.Equal(t, 1, tiles[0][0])
	assert.Equal(t, []uint64{2, tileBytes, 2 * tileBytes}, []uint64{d.Stats().Evictions, d.Stats().DownloadedBytes, d.Stats().MemoryInUse})
}

func TestATaskWaitsForMemoryUnlessItCanNeverFit(t *testing.T) {
	rt, ctx := openWithBudget(t, 2), t.Context()
	_, h := registerTiles(t, rt, 3)
	kernel, started, release := blockingKernel(t)
	rt.Submit(ctx, Target(kernel, h[0].Read(), h[1].Read()))
	<-started
	run(t, rt.Device(0), Target(noKernel, h[1].Read(), h[0].Read(), h[0].Read()))
	waiting := rt.Submit(ctx, Target(noKernel, h[2].Read()))
	eventually(t, func() bool { return rt.Device(0).Stats().MemoryWaits == 1 })

	for _, third := range []Map{h[2].Read(), Slice(To, []byte{1})} {
		err := rt.Run(ctx, Target(noKernel, h[0].Read(), h[1].Read(), third))
		require.ErrorIs(t, err, ErrOutOfMemory)
		require.ErrorContains(t, err, "the budget is 2048")
	}
	impatient, cancel := context.WithCancel(ctx)
	gaveUp := make(chan error)
	go func() { gaveUp <- rt.Run(impatient, Target(noKernel, h[2].Read())) }()
	eventually(t, func() bool { return rt.Device(0).Stats().MemoryWaits == 2 })
	cancel()
	require.ErrorIs(t, <-gaveUp, context.Canceled)
	done, _ := waiting.Poll()
	assert.False(t, done)
	release()
	require.NoError(t, rt.Wait(ctx))
}

func TestTheMapsOfTargetsCountTowardsTheBudget(t *testing.T) {
	const budget = 5 * tileBytes
	device := newMetered(new(fakedevice.Driver), budget)
	rt, kernel := open(t, &Options{Drivers: []devices.Driver{device}, Budgets: []uint64{budget}}), NewImage(nil).Kernel("k")
	_, h := registerTiles(t, rt, 16)
	for i := range 256 {
		own := make([]int, tileWords)
		rt.Submit(t.Context(), Target(kernel, Slice(ToFrom, own), Slice(To, own[1:]), h[i%len(h)].Read()))
	}
	require.NoError(t, rt.Wait(t.Context()))
	assert.Zero(t, device.refusals.Load())
}

func TestADeviceThatRunsOutIsTreatedAsFull(t *testing.T) {
	device := newMetered(host.New(0), 4*tileBytes)
	rt := open(t, &Options{Drivers: []devices.Driver{device}})
	tiles, h := registerTiles(t, rt, 24)
	for i := range 20 * len(h) {
		rt.Submit(t.Context(), Target(increment, h[i%len(h)].ReadWrite(), h[(i+7)%len(h)].Read(), h[(i+13)%len(h)].Read()))
	}
	require.NoError(t, rt.Wait(t.Context()))
	require.ErrorIs(t, rt.Run(t.Context(), Prefetch(h[:5]...)), ErrOutOfMemory)
	run(t, rt.Device(0), Prefetch(h[:4]...), Unregister(h...))
	for _, tile := range tiles {
		require.Equal(t, slices.Repeat([]int{20}, tileWords), tile)
	}
	assert.Zero(t, device.used.Load())
}

func TestReadyTasksStartInTheOrderOfTheirPriorities(t *testing.T) {
	for _, budget := range []uint64{0, 3 * tileBytes} {
		var executor manualExecutor
		rt := open(t, &Options{Drivers: []devices.Driver{host.New(0)}, Budgets: []uint64{budget}, Executor: executor.queue})
		_, h := registerTiles(t, rt, 6)
		var order []int
		for i, priority := range []int{0, 5, -1, 5, 9, 0} {
			note := Func("note", func(*Team) error { order = append(order, i); return nil })
			rt.Submit(t.Context(), Target(note, h[i].Write()).Priority(priority))
		}
		executor.drain()
		assert.Equal(t, []int{4, 1, 3, 0, 5, 2}, order)
		executor.release()
	}
}

func TestTheRuntimePlacesATaskByItsDataAndByLoad(t *testing.T) {
	rt, ctx := open(t, &Options{Budgets: []uint64{0, 0, 0, tileBytes}}), t.Context()
	_, h := registerTiles(t, rt, 3)
	launches := func() (counts []uint64) {
		for _, s := range rt.Stats().Devices {
			counts = append(counts, s.Launches)
		}
		return counts
	}
	mapped := []int{1}
	run(t, rt.Device(2), Prefetch(h[0]))
	run(t, rt.Device(1), Enter(Slice(To, mapped)))
	require.NoError(t, rt.Run(ctx, Target(increment, h[0].ReadWrite(), h[1].Read())))
	require.NoError(t, rt.Run(ctx, Target(increment, Slice(ToFrom, mapped), h[0].Read())))
	require.NoError(t, rt.Run(ctx, Exit(Slice(From, mapped))))
	assert.Equal(t, []uint64{0, 1, 1, 0}, launches())
	assert.Equal(t, []int{2}, mapped)

	kernel, started, release := blockingKernel(t)
	for range 12 {
		rt.Submit(ctx, Target(kernel, h[1].Read(), h[2].Read()))
		<-started
	}
	release()
	require.NoError(t, rt.Wait(ctx))
	assert.Positive(t, launches()[0], "a busy device passes work to an idle one")
	assert.Zero(t, launches()[3], "its budget is too small")
}

func TestTheProgramCanPlaceTasks(t *testing.T) {
	type wanted struct{}
	var mu sync.Mutex
	var asked []any
	rt := open(t, &Options{Budgets: []uint64{0, 1, 0, 0}, Place: func(ctx context.Context, name string, candidates []Candidate) int {
		mu.Lock()
		defer mu.Unlock()
		asked = []any{name, candidates}
		return ctx.Value(wanted{}).(int)
	}})
	_, h := registerTiles(t, rt, 1)
	on := func(device int) context.Context { return context.WithValue(t.Context(), wanted{}, device) }
	require.NoError(t, rt.Submit(on(2), Target(increment, h[0].ReadWrite())).Wait(t.Context()))
	require.NoError(t, rt.Run(on(3), Target(noKernel, h[0].Read()).Named("second")))
	assert.Equal(t, []any{"second", []Candidate{{2, 0, 0}, {0, tileBytes, 0}, {3, tileBytes, 0}}}, asked)
	assert.Equal(t, []int{2, 3}, validity(h[0]))
	assert.ErrorContains(t, rt.Run(on(1), Target(noKernel, h[0].Read())), "chose device 1, which is not among")

	_, err := Open(&Options{Budgets: []uint64{1}})
	assert.ErrorContains(t, err, "1 Budgets for 4 devices")
}

func TestASlowWriteBackDoesNotUndoALaterWriter(t *testing.T) {
	for _, isOnHost := range []bool{false, true} {
		gate := fakedevice.NewGate(func(step fakedevice.Step) bool { return step.Kind == "download" })
		events := make(chan Event, 16)
		rt := open(t, &Options{
			Drivers: []devices.Driver{fakeRunner{&fakedevice.Driver{Before: gate.Before}, addOne}, host.New(0)}, Budgets: []uint64{8, 0},
			Observe: func(e Event) {
				if e.Name == "acquire" {
					events <- e
				}
			},
		})
		t.Cleanup(gate.Open)
		ctx, x := t.Context(), []int{1}
		h, other := registered(t, rt, x), registered(t, rt, []int{1})
		run(t, rt.Device(0), Target(fakeKernel, h.ReadWrite()))
		beginEviction := func() {
			gate.Shut()
			rt.Device(0).Submit(ctx, Prefetch(other))
			gate.Arrival()
		}
		if isOnHost {
			beginEviction()
			rt.Submit(ctx, Acquire(func(context.Context) error { x[0] = 7; return nil }, h.Write()))
			<-events
			assert.Equal(t, []int{0}, validity(h))
		} else {
			run(t, rt.Device(1), Target(with(func(x []int) { beginEviction(); x[0] = 7 }), h.Write()))
		}
		gate.Open()
		require.NoError(t, rt.Wait(ctx))
		run(t, rt.Device(0), Unregister(h))
		assert.Equal(t, 7, x[0])
	}
}
