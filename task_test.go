package ferry

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	nothing = Call(func(context.Context) error { return nil })
	failing = Target(Func("failing", func(*Team) error { return errTest }))
)

// blocker returns an operation that ends when release is called.
func blocker() (op Op, release func()) {
	released := make(chan struct{})
	return Call(func(context.Context) error { <-released; return nil }), sync.OnceFunc(func() { close(released) })
}

func TestAFutureCanBeWatchedInEveryWay(t *testing.T) {
	d, ctx := open(t, nil).Device(0), t.Context()
	op, release := blocker()
	defer release()
	f := Join(d.Submit(ctx, op), nil, d.Submit(ctx, failing))
	told := make(chan error, 1)
	f.OnDone(func(err error) { told <- err })

	done, _ := f.Poll()
	assert.False(t, done)
	impatient, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, f.Wait(impatient), context.Canceled)

	release()
	<-f.Done()
	require.ErrorIs(t, <-told, errTest)
	var failure *Error
	require.ErrorAs(t, f.Wait(impatient), &failure)
	assert.Equal(t, []any{"target", 0, "failing"}, []any{failure.Op, failure.Device, failure.Name})
}

// Random tasks on all devices must give what running them in order gives.
func TestDependencesOnDataPreserveTheSequentialResult(t *testing.T) {
	rt := open(t, &Options{MaxQueued: 200})
	mix := Func("mix", func(team *Team) error {
		out := Arg[*uint64](team, 0)
		*out = *out*31 + *Arg[*uint64](team, 1) + 7**Arg[*uint64](team, 2) + 1
		return nil
	})
	var got, want [8]uint64
	for range 5000 {
		out, a, b := rand.IntN(8), rand.IntN(8), rand.IntN(8)
		want[out] = want[out]*31 + want[a] + 7*want[b] + 1
		op := Target(mix, Pointer(ToFrom, &got[out]), Pointer(To, &got[a]), Pointer(To, &got[b]))
		d, after := rt.Device(rand.IntN(4)), []Dependence{In(&got[a]), InOut(&got[out]), In(&got[b])}
		if rand.IntN(50) == 0 {
			require.NoError(t, d.Run(t.Context(), op, after...))
		} else {
			d.Submit(t.Context(), op, after...)
		}
	}
	require.NoError(t, rt.Wait(t.Context()))
	assert.Equal(t, want, got)
	assert.Zero(t, rt.inner().DependedOn(), "finished tasks are forgotten")
}

func TestReadersRunTogether(t *testing.T) {
	rt, data := open(t, nil), 0
	var readers sync.WaitGroup
	readers.Add(3)
	meet := Target(Func("meet", func(*Team) error { readers.Done(); readers.Wait(); return nil }))
	for range 3 {
		rt.Device(0).Submit(t.Context(), meet, In(&data))
	}
	require.NoError(t, rt.Device(1).Run(t.Context(), nothing, Out(&data)))
}

func TestAFailurePassesToDependentsUntilItIsSeen(t *testing.T) {
	rt, ctx, data := open(t, nil), t.Context(), 0
	stream, err := rt.Device(1).NewStream()
	require.NoError(t, err)
	never := Call(func(context.Context) error { t.Error("a dependent of a failure ran"); return nil })

	first := rt.Device(0).Submit(ctx, Target(Func("panics", func(*Team) error { panic(errTest) })).Teams(3), Out(&data))
	<-first.Done() // ended, but not seen
	stream.Submit(ctx, never, In(&data))
	last := stream.Submit(ctx, never)
	require.NoError(t, rt.Device(0).Run(ctx, nothing), "unrelated work goes on")

	var panicked *PanicError
	require.ErrorAs(t, last.Wait(ctx), &panicked)
	require.ErrorIs(t, panicked, errTest)
	assert.Contains(t, string(panicked.Stack), "task_test.go")

	require.NoError(t, stream.Run(ctx, nothing, InOut(&data)))
	require.ErrorIs(t, stream.Run(ctx, never, first), errTest, "a future always passes its error on")
	require.NoError(t, stream.Close())
	require.ErrorIs(t, stream.Run(ctx, never), ErrClosed)
}

func TestAFailureThatNobodyWaitsForIsNotLost(t *testing.T) {
	rt, err := Open(nil)
	require.NoError(t, err)
	data := 0
	rt.Device(0).Submit(t.Context(), failing, Out(&data))
	require.ErrorIs(t, rt.Wait(t.Context()), errTest)
	assert.Zero(t, rt.inner().DependedOn())
	require.NoError(t, rt.Wait(t.Context()))

	rt.Device(0).Submit(t.Context(), failing)
	require.ErrorIs(t, rt.Close(), errTest)
}

func TestCancellationSkipsWhatHasNotStarted(t *testing.T) {
	d, x := open(t, nil).Device(0), []int{1}
	ctx, cancel := context.WithCancel(t.Context())
	started, proceed := make(chan struct{}), make(chan struct{})
	run(t, d, Enter(Slice(To, x)))
	running := d.Submit(ctx, Target(with(func(x []int) {
		close(started)
		<-proceed
		x[0]++
	}), Slice(ToFrom, x)), Out(&x[0]))
	var queued []*Future
	for _, op := range []Op{Enter(Slice(To, x)), Target(increment, Slice(ToFrom, x)), Data(nil, Slice(To, x))} {
		queued = append(queued, d.Submit(ctx, op, running))
	}
	<-started
	cancel()
	require.ErrorIs(t, d.Run(ctx, Enter(Slice(To, x)), InOut(&x[0])), context.Canceled, "Run returns without waiting")
	afterwards := d.Submit(t.Context(), Exit(Slice(From, x)), InOut(&x[0]))
	done, _ := afterwards.Poll()
	assert.False(t, done, "what follows a cancelled task still follows those before it")

	close(proceed)
	require.NoError(t, errors.Join(running.Wait(t.Context()), afterwards.Wait(t.Context())))
	for _, f := range queued {
		require.ErrorIs(t, f.Wait(t.Context()), context.Canceled)
	}
	assert.Equal(t, []int{2}, x)
	requireEmpty(t, d)
}

func TestTheBoundPushesBack(t *testing.T) {
	d, ctx := open(t, &Options{MaxQueued: 2}).Device(0), t.Context()
	op, release := blocker()
	defer release()
	first := d.Submit(ctx, op)
	second := d.Submit(ctx, nothing, first)
	_, err := d.TrySubmit(ctx, nothing)
	require.ErrorIs(t, err, ErrQueueFull)

	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, d.Submit(cancelled, nothing).Wait(ctx), context.Canceled)

	// Submit asks for the context's channel only when it is about to wait.
	waiting, returned := make(chan struct{}), make(chan *Future)
	go func() { returned <- d.Submit(watchedContext{ctx, sync.OnceFunc(func() { close(waiting) })}, nothing) }()
	select {
	case <-returned:
		t.Fatal("Submit did not wait for room")
	case <-waiting:
	}
	release()
	require.NoError(t, Join(second, <-returned).Wait(ctx))
}

type watchedContext struct {
	context.Context
	asked func()
}

func (c watchedContext) Done() <-chan struct{} {
	c.asked()
	return c.Context.Done()
}

func TestAllBackgroundWorkRunsOnTheExecutor(t *testing.T) {
	var mu sync.Mutex
	var queued []func()
	rt := open(t, &Options{Executor: func(work func()) {
		mu.Lock()
		defer mu.Unlock()
		queued = append(queued, work)
	}})
	goroutines, x := runtime.NumGoroutine(), []int{0, 0}
	var callbacks atomic.Int32
	teamwork := Func("teamwork", func(team *Team) error {
		Arg[[]int](team, 0)[team.Index()]++
		return nil
	})
	for i := range 20 {
		rt.Device(i%4).Submit(t.Context(), Target(teamwork, Slice(ToFrom, x)).Teams(2), InOut(&x[0])).OnDone(func(error) { callbacks.Add(1) })
		rt.Device(0).Submit(t.Context(), nothing, In(&x[0]))
	}
	assert.Equal(t, []int{0, 0}, x)
	for len(queued) > 0 {
		work := queued[0]
		queued = queued[1:]
		work()
		require.LessOrEqual(t, runtime.NumGoroutine(), goroutines)
	}
	assert.Equal(t, []int{20, 20}, x)
	assert.EqualValues(t, 20, callbacks.Load())
}

func TestManyScopesThatSubmitWorkDoNotStarveEachOther(t *testing.T) {
	const scopes = 200 // far more than a device has streams
	rt := open(t, nil)
	d, data := rt.Device(0), make([]int, scopes)
	var inside sync.WaitGroup
	inside.Add(scopes)
	for i := range data {
		d.Submit(t.Context(), Data(func(ctx context.Context) error {
			inside.Done()
			inside.Wait()
			return d.Submit(ctx, Target(increment, Slice(Present, data[i:i+1]))).Wait(ctx)
		}, Slice(ToFrom, data[i:i+1])))
	}
	require.NoError(t, rt.Wait(t.Context()))
	assert.NotContains(t, data, 0)
}
