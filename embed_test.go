package ferry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/devices/host"
)

func TestAPromiseHoldsOperationsBackAndPassesItsErrorOn(t *testing.T) {
	rt, ctx := open(t, nil), t.Context()
	kept, keep := NewPromise()
	broken, breakIt := NewPromise()
	first, second := rt.Submit(ctx, nothing, kept), rt.Submit(ctx, nothing, kept, broken)
	assert.Equal(t, 2, rt.Stats().Unfinished)
	keep(nil)
	keep(errTest)
	require.NoError(t, first.Wait(ctx))
	breakIt(errTest)
	require.ErrorIs(t, second.Wait(ctx), errTest)
	require.ErrorIs(t, broken.Wait(ctx), errTest)
}

func TestACleanUpRunsAfterAFailure(t *testing.T) {
	rt, ctx, x := open(t, nil), t.Context(), []int{1}
	d := rt.Device(0)
	stream, err := d.NewStream()
	require.NoError(t, err)
	gate, openGate := NewPromise()
	run(t, d, Enter(Slice(To, x)), Enter(Slice(To, x)))
	failed := stream.Submit(ctx, failing, gate, Out(&x[0]))
	skipped := stream.Submit(ctx, nothing)
	byData := d.Submit(ctx, Exit(Slice(Release, x)), OrderOnly(In(&x[0])))
	onStream := stream.Submit(ctx, Exit(Slice(Release, x)), OrderOnly(failed, nil))
	needsIt := d.Submit(ctx, nothing, OrderOnly(failed), In(&x[0]))
	assert.Equal(t, 2, d.Mappings()[0].Refs)

	openGate(nil)
	require.NoError(t, Join(byData, onStream).Wait(ctx))
	requireEmpty(t, d)
	require.ErrorIs(t, needsIt.Wait(ctx), errTest)
	require.ErrorIs(t, skipped.Wait(ctx), errTest)
}

func TestAKernelSeesItsContextAndLaterTeamsAreSkipped(t *testing.T) {
	d, x := open(t, nil).Device(0), []int{1}
	ctx, cancel := context.WithCancelCause(t.Context())
	var started atomic.Int32
	err := d.Submit(ctx, Target(Func("waits", func(team *Team) error {
		if started.Add(1); team.Index() == 0 {
			Arg[[]int](team, 0)[0]++
			cancel(errTest)
		}
		<-team.Context().Done()
		return nil
	}), Slice(ToFrom, x)).Teams(1<<30)).Wait(t.Context())
	require.ErrorIs(t, err, errTest)
	assert.LessOrEqual(t, int(started.Load()), runtime.GOMAXPROCS(0))
	assert.Equal(t, []int{1}, x)
}

func TestEventsAndStatisticsShowWorkAsItGoes(t *testing.T) {
	events := make(chan Event, 16)
	rt, ctx := open(t, &Options{Observe: func(e Event) { events <- e }}), t.Context()
	kernel, _, release := blockingKernel(t)
	first := rt.Device(2).Submit(ctx, Target(kernel))
	second := rt.Device(1).Submit(ctx, failing.Named("second"), first)
	rt.Device(1).Submit(ctx, nothing, second)
	e := <-events
	assert.Equal(t, []any{ctx, "blocks", 2, true}, []any{e.Context, e.Name, e.Device, e.Ended.IsZero()})
	text, err := json.Marshal(rt.Stats())
	require.NoError(t, err)
	assert.Regexp(t, `"Unfinished":3,.*"Load":0,.*"Load":0,.*"Load":1,"Queued":0`, string(text))

	release()
	require.ErrorContains(t, rt.Wait(ctx), "device 1: second: ")
	ended, started, failed, skipped := <-events, <-events, <-events, <-events
	assert.False(t, ended.Ended.Before(e.Started) || started.Ready.Before(ended.Ended) || started.Submitted.After(started.Ready))
	assert.Equal(t, []any{nil, "second", "call", true}, []any{ended.Err, failed.Name, skipped.Name, skipped.Started.IsZero()})
	require.ErrorIs(t, failed.Err, errTest)
	require.ErrorIs(t, skipped.Err, errTest)
	assert.EqualValues(t, 2, rt.Device(1).Stats().Failures)

	run(t, rt.Device(0), Enter())
	assert.Len(t, events, 2)
}

// ownLabels returns the profiler labels of the calling goroutine, which must be the only one in this function.
func ownLabels() string {
	var profile bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1)
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		if _, rest, hasLabels := strings.Cut(record, "# labels: "); hasLabels && strings.Contains(record, "ferry.ownLabels") {
			labels, _, _ := strings.Cut(rest, "\n")
			return labels
		}
	}
	return ""
}

func TestWorkRunsUnderTheLabelsOfItsOwnContext(t *testing.T) {
	var executor manualExecutor
	rt := open(t, &Options{Executor: executor.queue})
	defer executor.release()
	var seen []string
	note := func() { seen = append(seen, ownLabels()) }
	kernel := Target(Func("note", func(*Team) error { note(); return nil }))
	labelled := pprof.WithLabels(t.Context(), pprof.Labels("job", "a"))
	pprof.Do(t.Context(), pprof.Labels("worker", "1"), func(context.Context) {
		for _, op := range []Op{kernel, Call(func(context.Context) error { note(); return nil })} {
			for _, ctx := range []context.Context{labelled, t.Context()} {
				rt.Submit(ctx, op)
				executor.drain()
				assert.NoError(t, rt.Device(0).Run(ctx, op))
				note()
			}
		}
	})
	job, worker := `{"job":"a"}`, `{"worker":"1"}`
	assert.Equal(t, []string{job, job, worker, "", worker, worker, job, job, worker, "", worker, worker}, seen)
}

func TestAFailedOperationDoesNotKeepItsDataAlive(t *testing.T) {
	rt := open(t, nil)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	var data []weak.Pointer[int]
	for i := range 40 {
		x := make([]int, 1024)
		data = append(data, weak.Make(&x[0]))
		op := Target(Func("fails", func(*Team) error { return errTest }), Slice(ToFrom, x))
		f := rt.Submit([]context.Context{t.Context(), cancelled}[i%2], op, InOut(&x[1]), In(&x[2]))
		if <-f.Done(); i%4 < 2 {
			require.Error(t, f.Wait(t.Context()))
		}
	}
	requireCollected(t, data)
	eventually(t, func() bool { return rt.inner().DependedOn() == 0 })
	require.Error(t, rt.Wait(t.Context()), "the failures themselves are kept")
}

var globalKey int

func TestAFailurePassesThroughAnyAddress(t *testing.T) {
	rt := open(t, nil)
	page, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	defer func() { assert.NoError(t, unix.Munmap(page)) }()
	for _, key := range []Dependence{Out(&page[0]), Out(&globalKey), Out[int](nil), Out(new(struct{})), Out(new(byte))} {
		rt.Submit(t.Context(), failing, key)
		eventually(t, func() bool { return rt.Stats().Unfinished == 0 })
		runtime.GC()
		require.ErrorIs(t, rt.Run(t.Context(), nothing, key), errTest)
	}
}

func TestGoexitFailsItsOperationAndNothingElse(t *testing.T) {
	type exits struct{ N int }
	exit := func(context.Context) error { runtime.Goexit(); return nil }
	rt, x := open(t, &Options{Mappers: []Mapper{NewMapper(func(*exits) []Map { runtime.Goexit(); return nil })}}), []int{1}
	d, ctx, h := rt.Device(0), t.Context(), registered(t, rt, []int{1})
	stream, err := d.NewStream()
	require.NoError(t, err)
	buffer, err := NewBuffer[int](d, 1)
	require.NoError(t, err)
	kernel := Func("exits", func(team *Team) error { return exit(team.Context()) })
	for i, op := range []Op{
		Target(kernel, Slice(ToFrom, x), buffer.Arg()), Target(kernel, Slice(ToFrom, x), h.ReadWrite()).Teams(8), Call(exit), Data(exit, Slice(ToFrom, x)),
		Acquire(exit, h.ReadWrite()), Target(noKernel, buffer.Arg(), Pointer(To, new(exits))), Data(nil, Pointer(To, new(exits))),
	} {
		for _, submit := range []func(context.Context, Op, ...Dependence) *Future{d.Submit, stream.Submit} {
			require.ErrorContains(t, submit(ctx, op).Wait(ctx), "runtime.Goexit", "operation %d", i)
		}
		for _, run := range []func(context.Context, Op, ...Dependence) error{d.Run, stream.Run} {
			var caller sync.WaitGroup
			caller.Go(func() { assert.Error(t, run(ctx, op), "it returns only if another goroutine has run the team") })
			caller.Wait()
			_ = rt.Wait(ctx) // nobody is left to see the error of a Run
		}
	}
	require.NoError(t, stream.Submit(ctx, Target(increment, Slice(ToFrom, x))).Wait(ctx))
	run(t, d, Free(buffer), Unregister(h))
	requireEmpty(t, d)
	assert.Equal(t, []int{2}, x)
}

func TestTheExecutorIsNotCalledAfterClose(t *testing.T) {
	for i := range 40 {
		var isClosed atomic.Bool
		var workers sync.WaitGroup
		rt := open(t, &Options{Drivers: []devices.Driver{host.New(0)}, Executor: func(work func()) {
			assert.False(t, isClosed.Load())
			workers.Go(work)
		}})
		stream, err := rt.Device(0).NewStream()
		require.NoError(t, err)
		submit := []func(context.Context, Op, ...Dependence) *Future{rt.Submit, stream.Submit}[i%2]
		submit(t.Context(), Target(Func("exits", func(*Team) error { runtime.Goexit(); return nil })))
		require.Error(t, rt.Wait(t.Context()))
		require.NoError(t, rt.Close())
		isClosed.Store(true)
		workers.Wait()
	}
}

func TestACancelledOperationLeavesTheBoundedQueue(t *testing.T) {
	rt := open(t, &Options{MaxQueued: 2})
	gate, openGate := NewPromise()
	defer openGate(nil)
	ctx, cancel := context.WithCancel(t.Context())
	waiting := Join(rt.Submit(ctx, nothing, gate), rt.Submit(ctx, nothing, gate))
	cancel()
	later := Join(rt.Submit(t.Context(), nothing, gate), rt.Submit(t.Context(), nothing, gate))
	_, err := rt.TrySubmit(t.Context(), nothing)
	require.ErrorIs(t, err, ErrQueueFull)

	openGate(nil)
	require.ErrorIs(t, waiting.Wait(t.Context()), context.Canceled)
	require.NoError(t, later.Wait(t.Context()))
	require.Error(t, rt.Wait(t.Context()), "the second was not seen")
	gate, openGate = NewPromise()
	defer openGate(nil)
	for i := range 3 {
		_, err = rt.TrySubmit(t.Context(), nothing, gate)
		require.Equal(t, i == 2, errors.Is(err, ErrQueueFull), "each slot has come back once")
	}
	openGate(nil)
	require.NoError(t, rt.Wait(t.Context()))
}

func TestAnOperationCanSubmitAtTheBound(t *testing.T) {
	oneWorker := make(chan func(), 1024)
	defer close(oneWorker)
	go func() {
		for work := range oneWorker {
			work()
		}
	}()
	for _, executor := range []func(func()){nil, func(work func()) { oneWorker <- work }} {
		rt, x := open(t, &Options{MaxQueued: 2, Executor: executor}), []int{0}
		submit := func(ctx context.Context) error {
			for range 10 {
				rt.Submit(ctx, Target(increment, Slice(ToFrom, x)), InOut(&x[0]))
			}
			return ctx.Err()
		}
		for _, op := range []Op{
			Call(submit),
			Call(func(context.Context) error { return submit(t.Context()) }),
			Target(Func("submits", func(*Team) error { return submit(t.Context()) })),
			Call(func(ctx context.Context) error {
				var other sync.WaitGroup
				other.Go(func() { _ = submit(ctx) })
				other.Wait()
				return nil
			}),
		} {
			rt.Submit(t.Context(), op, Out(&x[0]))
			require.NoError(t, rt.Run(t.Context(), op, Out(&x[0])))
		}
		require.NoError(t, rt.Close())
		assert.Equal(t, 80, x[0])
	}
}

func TestAChainOfCallsDoesNotPileUpContexts(t *testing.T) {
	rt, links := open(t, &Options{MaxQueued: 1}), []weak.Pointer[byte]{}
	var next Op
	last := make(chan context.Context, 1)
	next = Call(func(ctx context.Context) error {
		if len(links) == 5 {
			last <- ctx
		} else {
			links = append(links, weak.Make((*byte)(reflect.ValueOf(ctx).UnsafePointer())))
			rt.Submit(ctx, next)
		}
		return nil
	})
	rt.Submit(t.Context(), next)
	defer runtime.KeepAlive(<-last)
	requireCollected(t, links)
}

func TestABodyThatSubmitsIsStillHeldBackByBusyDevices(t *testing.T) {
	rt := open(t, &Options{MaxQueued: 3})
	kernel, _, release := blockingKernel(t)
	rt.Submit(t.Context(), Call(func(ctx context.Context) error {
		for range 10 {
			rt.Submit(ctx, Target(kernel))
		}
		return nil
	}))
	eventually(t, func() bool { return rt.Stats().SubmitWaits > 0 })
	assert.Equal(t, 3, rt.Stats().Unfinished)
	release()
	require.NoError(t, rt.Wait(t.Context()))
}

func TestBlockedKernelsHoldUpNoTransfer(t *testing.T) {
	rt, ctx, x := open(t, nil), t.Context(), []int{1}
	d, h := rt.Device(0), registered(t, rt, []int{1})
	buffer, err := NewBuffer[int](d, 1)
	require.NoError(t, err)
	kernel, started, release := blockingKernel(t)
	streams := max(16, 4*runtime.GOMAXPROCS(0))
	for range streams + 3 {
		d.Submit(ctx, Target(kernel))
	}
	for range streams {
		<-started
	}
	assert.Equal(t, 3, d.Stats().Queued)
	for _, op := range []Op{Enter(Slice(To, x)), Update(Slice(To, x)), Exit(Slice(From, x)), Upload(buffer, x), Prefetch(h), Unregister(h)} {
		require.NoError(t, d.Submit(ctx, op).Wait(ctx))
	}
	release()
	require.NoError(t, rt.Wait(ctx))
}
