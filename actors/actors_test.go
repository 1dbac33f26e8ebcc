package actors

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ferry/ferry/devices"
	"github.com/ferry/ferry/internal/testing/fakedevice"
	"github.com/ferry/ferry/mapping"
	"github.com/ferry/ferry/queue"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errTest = errors.New("test failure")

func newDevice(t *testing.T, driver devices.Driver) *Device {
	d := NewSystem(nil).NewDevice(driver)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d
}

func newStream(t *testing.T, d *Device) *Stream {
	s, err := d.NewStream()
	require.NoError(t, err)
	return s
}

func do(f func()) queue.Op { return queue.Issue(func(*queue.Lane) { f() }) }

func newProgram() *Program {
	return &Program{Symbols: []Symbol{
		{KernelSymbol, "kernel", mapping.Range{Begin: 0x1000}},
		{VariableSymbol, "counter", mapping.Range{Begin: 0x2000, End: 0x2008}},
		{VariableSymbol, "counter", mapping.Range{Begin: 0x2000, End: 0x2008}},
	}}
}

func TestRacingFirstUsesLoadTheImageOnceInTheDeviceActor(t *testing.T) {
	const racers = 16
	gate := fakedevice.NewGate(func(step fakedevice.Step) bool { return step.Kind == "load" })
	loadedBy := make([]byte, 1<<16)
	driver := &fakedevice.Driver{Before: func(step fakedevice.Step) error {
		if step.Kind == "load" {
			runtime.Stack(loadedBy, false)
		}
		return gate.Before(step)
	}}
	d, program := newDevice(t, driver), newProgram()
	gate.Shut()
	var returned atomic.Int32
	var all sync.WaitGroup
	for range racers {
		all.Go(func() {
			assert.NoError(t, d.Load(program))
			returned.Add(1)
			_, found := d.Kernel(0x1000)
			assert.True(t, found)
			assert.NotNil(t, d.Table().At(0x2004))
		})
	}
	gate.Arrival()
	for d.requests.word.Load() < racers {
		runtime.Gosched()
	}
	assert.Zero(t, returned.Load())
	gate.Open()
	all.Wait()

	assert.Len(t, driver.Steps("open"), 1)
	assert.Len(t, driver.Steps("load"), 1)
	assert.Equal(t, 1, driver.LiveBlocks(), "a repeated entry is one variable")
	assert.Contains(t, string(loadedBy), "(*deviceActor).Receive")
}

func TestAFailureToStartOrLoadAnswersEveryRequest(t *testing.T) {
	for _, kind := range []string{"open", "load"} {
		calls := 0
		d := newDevice(t, &fakedevice.Driver{Before: func(step fakedevice.Step) error {
			if step.Kind == kind {
				calls++
				panic(errTest)
			}
			return nil
		}})
		program := newProgram()
		require.ErrorIs(t, d.Load(program), errTest)
		require.ErrorIs(t, d.Load(program), errTest)
		assert.Equal(t, 1, calls)
		if kind == "open" {
			require.ErrorIs(t, d.Submit(do(func() {})).Wait(), errTest)
		}
	}
}

func TestUnloadingHandsSharedSymbolsToTheNextImage(t *testing.T) {
	d, first, second := newDevice(t, new(fakedevice.Driver)), newProgram(), newProgram()
	require.NoError(t, errors.Join(d.Load(first), d.Load(second)))
	before, _ := d.Translate(0x2000)

	require.NoError(t, d.Unload(first))
	after, mapped := d.Translate(0x2000)
	assert.True(t, mapped)
	assert.NotEqual(t, before, after)

	require.NoError(t, d.Unload(second))
	_, found := d.Kernel(0x1000)
	assert.False(t, found)
	assert.Nil(t, d.Table().At(0x2000))
}

func TestOnlyAnIdleStreamLetsABlockingCallerSkipTheMailbox(t *testing.T) {
	d := newDevice(t, new(fakedevice.Driver))
	s := newStream(t, d)
	require.NoError(t, s.Run(do(func() {})))
	assert.Zero(t, d.Stats().StreamJobs)

	var order []string
	blocker := new(queue.Future)
	s.Submit(do(func() { order = append(order, "submitted") }), blocker)
	go func() {
		for d.Stats().StreamJobs < 2 {
			runtime.Gosched()
		}
		blocker.Complete(nil)
	}()
	require.NoError(t, s.Run(do(func() { order = append(order, "blocking") })))
	assert.Equal(t, []string{"submitted", "blocking"}, order)
}

// The race detector checks that no two of these jobs run at once.
func TestAStreamRunsEachCallersJobsInOrder(t *testing.T) {
	const callers, jobs = 6, 2000
	s, next := newStream(t, newDevice(t, new(fakedevice.Driver))), make(map[int]int)
	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() {
			for i := range jobs {
				op := do(func() {
					assert.Equal(t, i, next[caller])
					next[caller]++
				})
				if (i+caller)%3 == 0 {
					assert.NoError(t, s.Run(op))
				} else {
					s.Submit(op)
				}
			}
		})
	}
	all.Wait()
	require.NoError(t, s.Close())
	for caller := range callers {
		assert.Equal(t, jobs, next[caller])
	}
}

func TestAPanicFailsItsDependentsAndNothingElse(t *testing.T) {
	d := newDevice(t, new(fakedevice.Driver))
	start := new(queue.Future)
	last := d.Submit(do(func() { panic(errTest) }), start)
	for range 20000 {
		last = d.Submit(do(func() { t.Error("a dependent of a failure ran") }), last)
	}
	start.Complete(nil)
	var panicked *queue.PanicError
	require.ErrorAs(t, last.Wait(), &panicked)
	require.ErrorIs(t, panicked, errTest)
	require.NoError(t, d.Submit(do(func() {})).Wait())
}

func TestCloseAnswersEveryJobExactlyOnce(t *testing.T) {
	for range 30 {
		d := newDevice(t, new(fakedevice.Driver))
		s := newStream(t, d)
		var ran, succeeded atomic.Int32
		var all sync.WaitGroup
		for _, submit := range []func(queue.Op, ...*queue.Future) *queue.Future{s.Submit, d.Submit, d.Submit} {
			all.Go(func() {
				var futures []*queue.Future
				for range 100 {
					futures = append(futures, submit(do(func() { ran.Add(1) })))
				}
				for _, f := range futures {
					if err := f.Wait(); err == nil {
						succeeded.Add(1)
					} else {
						assert.ErrorIs(t, err, ErrClosed)
					}
				}
			})
		}
		runtime.Gosched()
		require.NoError(t, d.Close())
		all.Wait()
		require.Equal(t, ran.Load(), succeeded.Load())
		require.ErrorIs(t, s.Run(do(func() {})), ErrClosed)
	}
}
